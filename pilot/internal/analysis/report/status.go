package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Status is the control plane's state at a glance. Version, NotReady, Sources and Expiries are those of the replica that was asked; the rest covers all.
type Status struct {
	Version string `json:"version"`
	// NotReady says what the replica waits for, if it does.
	NotReady string   `json:"notReady,omitempty"`
	Sources  []Source `json:"sources"`
	Expiries []Expiry `json:"expiries,omitempty"`
	Streams  int      `json:"streams"`
	// Troubled holds the streams that are behind or have rejected something.
	Troubled []StreamIssue   `json:"troubled"`
	Findings []model.Finding `json:"findings"`
	// Replicas starts with the one that was asked.
	Replicas []Replica `json:"replicas"`
}

// Expiry says when a certificate ends.
type Expiry struct {
	Role    string    `json:"role"`
	Subject string    `json:"subject"`
	KeyID   string    `json:"key,omitempty"`
	At      time.Time `json:"at"`
	Note    string    `json:"note,omitempty"`
}

// Replica is one process. If Error is set, nothing else is known of it.
type Replica struct {
	Name     string   `json:"name"`
	Instance string   `json:"instance,omitempty"`
	Address  string   `json:"address,omitempty"`
	Error    string   `json:"error,omitempty"`
	Version  string   `json:"version,omitempty"`
	NotReady string   `json:"notReady,omitempty"`
	Streams  int      `json:"streams"`
	Sources  []Source `json:"sources,omitempty"`
}

// Merge adds the replicas of another status that this one lacks.
func (s *Status) Merge(other Status) {
	for _, r := range other.Replicas {
		if slices.ContainsFunc(s.Replicas, func(known Replica) bool {
			return known.Instance == r.Instance && (r.Instance != "" || known.Address == r.Address)
		}) {
			continue
		}
		s.Replicas, s.Streams = append(s.Replicas, r), s.Streams+r.Streams
		for _, t := range other.Troubled {
			if t.Instance == r.Instance {
				s.Troubled = append(s.Troubled, t)
			}
		}
	}
	s.Findings = model.SortFindings(append(s.Findings, other.Findings...))
}

// Source is the health of a cluster or of etcd.
type Source struct {
	Name string `json:"name"`
	// Up means that the view is current. Otherwise StaleSeconds is the time since it was.
	Up           bool    `json:"up"`
	StaleSeconds float64 `json:"staleSeconds"`
	Error        string  `json:"error,omitempty"`
	// Notes is what is about to go wrong, or does without making the view stale.
	Notes []string `json:"notes,omitempty"`
}

func (s Source) health() string {
	if s.Up {
		return "up"
	}
	return "stale for " + seconds(s.StaleSeconds)
}

func (s Source) remarks() string {
	return strings.Join(slices.DeleteFunc(append([]string{s.Error}, s.Notes...), func(text string) bool { return text == "" }), "; ")
}

// StreamIssue is one type on one stream. Exactly one of BehindSeconds and Rejection is set.
type StreamIssue struct {
	Node          string  `json:"node"`
	Address       string  `json:"address"`
	Replica       string  `json:"replica"`
	Instance      string  `json:"instance"`
	Type          string  `json:"type"`
	BehindSeconds float64 `json:"behindSeconds,omitempty"`
	Rejection     string  `json:"rejection,omitempty"`
}

func seconds(value float64) string {
	return time.Duration(value * float64(time.Second)).Round(time.Second).String()
}

// WriteText writes the status for a terminal.
func (s Status) WriteText(w io.Writer) error {
	p := newPrinter(w)
	if s.NotReady == "" {
		p.line("pilotd " + s.Version + " is ready")
	} else {
		p.line("pilotd " + s.Version + " is not ready: " + s.NotReady)
	}
	p.line()
	p.line(Counted(len(s.Sources), "source"))
	for _, source := range s.Sources {
		p.line("  "+source.Name, source.health(), source.remarks())
	}
	if len(s.Expiries) > 0 {
		p.line()
		p.line(Counted(len(s.Expiries), "certificate"))
		for _, e := range s.Expiries {
			p.line("  "+e.Role, e.Subject, "expires "+e.At.UTC().Format(time.RFC3339), e.Note)
		}
	}
	if len(s.Replicas) > 1 {
		p.line()
		p.line(Counted(len(s.Replicas), "replica"))
		for _, r := range s.Replicas {
			p.line("  "+r.Name, r.Address, r.state())
		}
	}
	p.line()
	p.line(fmt.Sprintf("%s, with %s", Counted(s.Streams, "stream"), Counted(len(s.Troubled), "problem")))
	for _, t := range s.Troubled {
		problem := "has not answered " + t.Type + " for " + seconds(t.BehindSeconds)
		if t.Rejection != "" {
			problem = "rejected " + t.Type + ": " + t.Rejection
		}
		if len(s.Replicas) > 1 {
			problem = "at " + t.Replica + ", " + problem
		}
		p.line("  "+t.Node, t.Address, problem)
	}
	p.line()
	p.line(Counted(len(s.Findings), "finding"))
	for _, finding := range s.Findings {
		p.line("  "+string(finding.Severity), finding.Tagged())
	}
	return p.Flush()
}

func (r Replica) state() string {
	if r.Error != "" {
		return "unknown: " + r.Error
	}
	state := []string{r.Version, "ready", Counted(r.Streams, "stream")}
	if r.NotReady != "" {
		state[1] = "not ready: " + r.NotReady
	}
	for _, source := range r.Sources {
		if !source.Up {
			state = append(state, source.Name+" "+source.health())
		}
	}
	return strings.Join(state, ", ")
}
