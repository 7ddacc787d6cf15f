package etcd

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// maxKey is how much of a key is kept after its prefix. A hash stands for the rest.
	maxKey = 1024
	// maxShown is how much of a key appears in findings and as an endpoint's name.
	maxShown = 256
)

// entry is a key as one source reads it.
type entry struct {
	source source
	key    string
}

func newEntry(s source, key []byte) entry {
	if kept := len(s.prefix) + maxKey; len(key) > kept {
		return entry{s, fmt.Sprintf("%s%x", key[:kept], sha256.Sum256(key))}
	}
	return entry{s, string(key)}
}

// shortened reports whether e.key is not the key in etcd.
func (e entry) shortened() bool { return len(e.key) > len(e.source.prefix)+maxKey }

// record is all that is kept of a key's value, which may be far larger.
type record struct {
	// endpoint is nil if the key is skipped.
	endpoint *model.Endpoint
	findings []model.Finding
	lease    int64
	revision int64
}

func newRecord(e entry, kv *mvccpb.KeyValue, domain string) record {
	r := record{lease: kv.GetLease(), revision: kv.GetModRevision()}
	report := func(severity model.Severity, field, cause, effect string) {
		r.findings = append(r.findings, model.Finding{
			Severity: severity, Object: model.ObjectRef{Kind: "EtcdKey", Name: printable(e.key)}, Field: field, Cause: cause, Effect: effect,
		})
	}
	const skipped = "the key is skipped"
	to, id, err := e.source.parseKey(e.key, domain)
	if err != nil {
		report(model.Error, "key", err.Error(), skipped)
		return r
	}
	endpoint, ignored, err := parseValue(kv.GetValue())
	if err != nil {
		report(model.Error, "value", err.Error(), skipped)
		return r
	}
	endpoint.ServicePort, endpoint.Workload.Name = to.port, printable(id)
	r.endpoint = &endpoint
	if e.shortened() {
		report(model.Warning, "key", fmt.Sprintf("it has %d bytes, and pilotd keeps %d after the prefix", len(kv.GetKey()), maxKey),
			"the endpoint is served under a shortened name")
	}
	for _, f := range ignored {
		report(model.Warning, "Metadata."+f.name, "it is not "+f.want, "the endpoint is served without it")
	}
	return r
}

// printable shortens a key, and quotes it unless it is plain text: etcd allows any bytes.
func printable(key string) string {
	if len(key) > maxShown {
		sum := sha256.Sum256([]byte(key))
		key = fmt.Sprintf("%s...%x", key[:maxShown], sum[:4])
	}
	if quoted := strconv.Quote(key); len(quoted) != len(key)+2 {
		return quoted
	}
	return key
}
