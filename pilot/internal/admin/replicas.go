package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/replica"
	"github.com/pilotd/pilotd/pilot/internal/xds/loadreport"
)

// OwnPage returns what this replica alone knows, for the pages that cover all.
func (o Options) OwnPage(page *url.URL) ([]byte, error) {
	switch page.Path {
	case "/debug/status":
		return json.Marshal(o.ownStatus())
	case "/debug/clients":
		return json.Marshal(o.ownClients())
	case "/debug/traffic":
		return json.Marshal(o.Traffic())
	case "/debug/trust":
		return json.Marshal(o.Trust())
	case "/debug/explain":
		explanation, err := o.ownExplanation(page.Query())
		if err != nil {
			return nil, err
		}
		return json.Marshal(explanation)
	default:
		return nil, errors.New("no such page")
	}
}

// othersOf calls use with each other replica's version of the page that a request is for.
func othersOf[T any](o Options, r *http.Request, use func(replica.Answer, T)) {
	for _, answer := range o.Replicas.AskOthers(r.Context(), &url.URL{Path: r.URL.Path, RawQuery: r.URL.RawQuery}) {
		var page T
		if answer.Err == nil {
			answer.Err = json.Unmarshal(answer.Page, &page)
		}
		use(answer, page)
	}
}

func (o Options) status(w http.ResponseWriter, r *http.Request) {
	status := o.ownStatus()
	othersOf(o, r, func(answer replica.Answer, other report.Status) {
		if answer.Err != nil {
			other = report.Status{Replicas: []report.Replica{{Name: cmp.Or(answer.Name, answer.Address), Error: answer.Err.Error()}}}
		}
		for i := range other.Replicas {
			other.Replicas[i].Address = answer.Address
		}
		status.Merge(other)
	})
	writeJSON(w, status)
}

// clientRow is a stream, for the status page.
type clientRow struct {
	Node    string `json:"proxy"`
	Address string `json:"address"`
	Replica string `json:"replica"`
}

func (o Options) ownClients() []clientRow {
	rows := []clientRow{}
	for _, stream := range o.XDS.Status() {
		rows = append(rows, clientRow{stream.NodeID, stream.Address, o.Replicas.Name})
	}
	return rows
}

func (o Options) clients(w http.ResponseWriter, r *http.Request) {
	rows := o.ownClients()
	othersOf(o, r, func(_ replica.Answer, more []clientRow) { rows = append(rows, more...) })
	writeJSON(w, rows)
}

func (o Options) traffic(w http.ResponseWriter, r *http.Request) {
	edges := o.Traffic()
	othersOf(o, r, func(_ replica.Answer, more []loadreport.Edge) { edges = append(edges, more...) })
	writeJSON(w, loadreport.Sum(edges))
}
