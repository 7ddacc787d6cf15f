// Package status puts Findings where people look for them: in events, and in the status of Istio's objects.
package status

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/lease"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	// passInterval is how often the writer looks for a change.
	passInterval    = time.Second
	writesPerSecond = 20
	// retryInterval spaces the passes while something cannot be written, or istiod is there.
	retryInterval = 10 * time.Second
	// Writes to one object's status are spaced further and further, in case something undoes them.
	maxRewritePause = 5 * time.Minute
)

// Options configures a writer.
type Options struct {
	Client                       *kubeclient.Client
	Cluster, Namespace, Revision string
	// Pod is the name of this replica's.
	Pod      string
	Config   *config.Store
	Pods     *model.PodIndex
	Findings *model.Findings
	// Audited reports whether Findings holds all that there are.
	Audited func() bool
	Log     *slog.Logger
}

// Run writes whenever this replica holds the Lease, until ctx ends. It asks for that only once there is something to write.
func Run(ctx context.Context, options Options) {
	w := newWriter(options)
	for len(w.survey()) == 0 {
		if !w.awaitChange(ctx, false) {
			return
		}
	}
	name := "pilotd-findings"
	if options.Revision != config.DefaultRevision {
		name += "-" + options.Revision
	}
	lease.New(options.Client, options.Namespace, name, "this replica writes no Finding to events or status", options.Findings).WhileHeld(ctx, func(term context.Context) {
		options.Log.Info("this replica writes Findings to events and status")
		defer options.Findings.Set(findingsOwner)
		w := newWriter(options)
		for settled := w.pass(term); w.awaitChange(term, !settled); {
			settled = w.pass(term)
		}
	})
}

const findingsOwner = "status/writing"

type writer struct {
	Options
	conditionType string
	writes        *rate.Limiter
	// seen is the versions of the findings and of the config at the last survey.
	seen [2]uint64
	// announced has the findings whose events exist.
	announced map[announcement]bool
	rewrites  map[model.ObjectID]rewrite
	istiod    sighting
}

type rewrite struct {
	condition config.Condition
	at        time.Time
	pause     time.Duration
}

func newWriter(options Options) *writer {
	w := &writer{
		Options: options, conditionType: config.ConditionSuffix, writes: rate.NewLimiter(writesPerSecond, writesPerSecond),
		announced: map[announcement]bool{}, rewrites: map[model.ObjectID]rewrite{},
	}
	if options.Revision != config.DefaultRevision {
		w.conditionType = options.Revision + "." + w.conditionType
	}
	return w
}

func (w *writer) versions() [2]uint64 { return [2]uint64{w.Findings.Version(), w.Config.Version()} }

// awaitChange reports whether ctx is still live. With retry, it also returns when that is due.
func (w *writer) awaitChange(ctx context.Context, retry bool) bool {
	for began := time.Now(); ; {
		if !sleep.For(ctx, sleep.NextTick(passInterval)) {
			return false
		}
		if w.versions() != w.seen || retry && time.Since(began) >= retryInterval {
			return true
		}
	}
}

// subject is an object that has findings, or a condition that tells of some.
type subject struct {
	// stored is nil for a Service.
	stored   *config.Stored
	findings []model.Finding
}

func (w *writer) survey() map[model.ObjectID]subject {
	w.seen = w.versions()
	findings := map[model.ObjectID][]model.Finding{}
	for _, finding := range w.Findings.List() {
		if o := finding.Object; o.Cluster == w.Cluster && o.File == "" && o.Namespace != "" {
			findings[o.ID()] = append(findings[o.ID()], finding)
		}
	}
	subjects := map[model.ObjectID]subject{}
	for id, stored := range w.Config.Stored(maps.Keys(findings), w.conditionType) {
		subjects[id] = subject{stored, findings[id]}
	}
	for id, own := range findings {
		if id.Kind == "Service" {
			subjects[id] = subject{findings: own}
		}
	}
	return subjects
}

// pass writes what differs, and reports whether nothing is left to try again.
func (w *writer) pass(ctx context.Context) (settled bool) {
	audited := w.Audited() // It must hold of the survey, and so is asked first.
	subjects := w.survey()
	eventErr := w.announce(ctx, subjects)
	settled, statusErr := w.updateConditions(ctx, subjects, audited)
	var findings []model.Finding
	for what, err := range []error{eventErr, statusErr} {
		if err != nil && !kubeclient.IsOutage(err) && ctx.Err() == nil {
			place := [...]string{"events", "status"}[what]
			findings = append(findings, model.Finding{
				Severity: model.Warning, Code: model.CodeSourceFailing, Cause: "cannot write " + place + ": " + err.Error(), Effect: "Findings are missing there until a retry succeeds",
			})
		}
	}
	w.Findings.Set(findingsOwner, findings...)
	return settled && eventErr == nil
}
