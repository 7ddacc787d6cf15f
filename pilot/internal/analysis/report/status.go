package report

import (
	"fmt"
	"io"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Status is one replica's state at a glance.
type Status struct {
	Version string `json:"version"`
	// NotReady says what the replica waits for, if it does.
	NotReady string   `json:"notReady,omitempty"`
	Sources  []Source `json:"sources"`
	Streams  int      `json:"streams"`
	// Troubled holds the streams that are behind or have rejected something.
	Troubled []StreamIssue   `json:"troubled"`
	Findings []model.Finding `json:"findings"`
}

// Source is the health of a cluster or of etcd.
type Source struct {
	Name string `json:"name"`
	// Up means that the view is current. Otherwise StaleSeconds is the time since it was.
	Up           bool    `json:"up"`
	StaleSeconds float64 `json:"staleSeconds"`
	Error        string  `json:"error,omitempty"`
}

// StreamIssue is one type on one stream. Exactly one of BehindSeconds and Rejection is set.
type StreamIssue struct {
	Node          string  `json:"node"`
	Address       string  `json:"address"`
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
		health := "up"
		if !source.Up {
			health = "stale for " + seconds(source.StaleSeconds)
		}
		p.line("  "+source.Name, health, source.Error)
	}
	p.line()
	p.line(fmt.Sprintf("%s, with %s", Counted(s.Streams, "stream"), Counted(len(s.Troubled), "problem")))
	for _, t := range s.Troubled {
		problem := "has not answered " + t.Type + " for " + seconds(t.BehindSeconds)
		if t.Rejection != "" {
			problem = "rejected " + t.Type + ": " + t.Rejection
		}
		p.line("  "+t.Node, t.Address, problem)
	}
	p.line()
	p.line(Counted(len(s.Findings), "finding"))
	for _, finding := range s.Findings {
		p.line("  "+string(finding.Severity), finding.String())
	}
	return p.Flush()
}
