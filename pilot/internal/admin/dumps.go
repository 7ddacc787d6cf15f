package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// protoJSON is a message in protobuf's own JSON form.
type protoJSON struct {
	proto.Message
}

var _ json.Marshaler = protoJSON{}

func (p protoJSON) MarshalJSON() ([]byte, error) { return protojson.Marshal(p.Message) }

// proxyPage serves a view of the resources of the client that ?proxyID= names.
func proxyPage[T any](o Options, view func(map[string][]protoJSON) T) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resources, connected := o.Engine.Dump(model.ParsePodKey(r.URL.Query().Get("proxyID")))
		if !connected {
			http.Error(w, "add ?proxyID=POD.NAMESPACE, of a client that is connected to this replica", http.StatusNotFound)
			return
		}
		byType := map[string][]protoJSON{}
		for typ := range xds.Secret { // It is the last, and never shown.
			byType[typ.String()] = make([]protoJSON, len(resources[typ]))
			for i, message := range resources[typ] {
				byType[typ.String()][i] = protoJSON{message}
			}
		}
		writeJSON(w, view(byType))
	})
}

type configRow struct {
	model.ObjectRef
	Spec json.Marshaler `json:"spec"`
}

func (o Options) configz() []configRow {
	rows := []configRow{}
	for _, object := range o.Config.Objects() {
		if object.Spec != nil {
			rows = append(rows, configRow{object.Ref, protoJSON{object.Spec}})
		} else if !object.IsReferent() { // That may be a Secret.
			rows = append(rows, configRow{object.Ref, specOf{object.Resource()}})
		}
	}
	return rows
}

// specOf marshals as an object's spec.
type specOf struct{ metav1.Object }

func (s specOf) MarshalJSON() ([]byte, error) {
	var parts struct{ Spec json.RawMessage }
	whole, err := json.Marshal(s.Object)
	if err == nil {
		err = json.Unmarshal(whole, &parts)
	}
	return parts.Spec, err
}

type serviceRow struct {
	Hostname  string          `json:"hostname"`
	Namespace string          `json:"namespace"`
	Origin    model.ObjectRef `json:"origin"`
	Created   time.Time       `json:"creationTime,omitzero"`
	Ports     []portRow       `json:"ports"`
	AliasFor  string          `json:"aliasFor,omitempty"`
	ExportTo  []string        `json:"exportTo,omitempty"`
}

type portRow struct {
	Name     string `json:"name,omitempty"`
	Port     uint16 `json:"port"`
	Protocol string `json:"protocol,omitempty"`
}

func (o Options) registryz() []serviceRow {
	rows := []serviceRow{}
	for _, shards := range o.Engine.Shards() {
		if s := shards.Service(); s != nil {
			row := serviceRow{Hostname: s.Host, Namespace: s.Namespace, Origin: s.Origin, Created: s.Created, AliasFor: s.AliasFor, ExportTo: s.ExportTo}
			for _, port := range s.Ports {
				row.Ports = append(row.Ports, portRow{port.Name, port.Number, port.Protocol})
			}
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b serviceRow) int {
		return cmp.Or(cmp.Compare(a.Hostname, b.Hostname), cmp.Compare(a.Namespace, b.Namespace))
	})
	return rows
}

// endpointz lists endpoints by "host:port", whichever shard has them.
func (o Options) endpointz() map[string][]endpointRow {
	rows := map[string][]endpointRow{}
	for key, shards := range o.Engine.Shards() {
		for _, shard := range shards {
			for _, e := range shard.Endpoints {
				name := xds.HostPort(key.Host, e.ServicePort)
				rows[name] = append(rows[name], describeEndpoint(e))
			}
		}
	}
	return rows
}
