package admin

import (
	"cmp"
	"net/http"

	"github.com/pilotd/pilotd/pilot/internal/replica"
	"github.com/pilotd/pilotd/pilot/internal/security/trust"
)

// trustProgress counts a silent replica as an obstacle, since it may still sign with an earlier CA.
func (o Options) trustProgress(w http.ResponseWriter, r *http.Request) {
	all := []trust.Progress{o.Trust()}
	othersOf(o, r, func(answer replica.Answer, other trust.Progress) {
		if answer.Err != nil {
			other = trust.Progress{Replica: cmp.Or(answer.Name, answer.Address), Obstacles: []string{answer.Err.Error()}}
		}
		all = append(all, other)
	})
	writeJSON(w, all)
}
