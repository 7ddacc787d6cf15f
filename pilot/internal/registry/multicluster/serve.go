package multicluster

import "context"

// ServeAnnotation is "true" on the secret of a cluster that has no control plane of its own. Only there does pilotd write.
const ServeAnnotation = "pilotd.io/serve-cluster"

func (r *remote) followServing() {
	switch c := r.active; {
	case c == nil:
	case !c.claim.served:
		c.stopServing()
	case c.serving == nil:
		c.serving = r.start(func(ctx context.Context, _ func()) { r.options.Serve(ctx, r.id, c.client) })
	}
}

func (c *connection) stopServing() {
	if c.serving != nil {
		c.serving.stop()
		c.serving = nil
	}
}
