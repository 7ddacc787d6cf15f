package admin

import (
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/replica"
	"github.com/pilotd/pilotd/pilot/internal/version"
)

// behindAfter is far longer than a healthy client takes to answer.
const behindAfter = 2 * time.Second

func (o Options) ownStatus() report.Status {
	streams := o.XDS.Status()
	status := report.Status{
		Version: version.Tag(), Sources: o.Sources(), Streams: len(streams), Troubled: []report.StreamIssue{}, Findings: o.Findings.List(),
		Expiries: o.Expiries(),
	}
	if err := o.Ready(); err != nil {
		status.NotReady = err.Error()
	}
	status.Replicas = []report.Replica{{Name: o.Replicas.Name, Instance: replica.Instance, Version: status.Version, NotReady: status.NotReady, Streams: status.Streams, Sources: status.Sources}}
	for _, stream := range streams {
		for _, typ := range slices.Sorted(maps.Keys(stream.Types)) {
			trouble := report.StreamIssue{Node: stream.NodeID, Address: stream.Address, Replica: o.Replicas.Name, Instance: replica.Instance, Type: typ, Rejection: stream.Rejections[typ]}
			if since := stream.Types[typ].UnansweredSince; trouble.Rejection == "" && !since.IsZero() && time.Since(since) > behindAfter {
				trouble.BehindSeconds = time.Since(since).Seconds()
			}
			if trouble.Rejection != "" || trouble.BehindSeconds > 0 {
				status.Troubled = append(status.Troubled, trouble)
			}
		}
	}
	return status
}
