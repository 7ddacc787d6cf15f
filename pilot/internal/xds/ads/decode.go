package ads

import (
	"errors"
	"sync"
	"unicode/utf8"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/xds/wire"
)

// requestFields holds the field numbers of one form of request. Zero stands for a field that it lacks.
type requestFields struct {
	version, node, typeURL, nonce, rejection, names, unsubscribe, initialVersions protowire.Number
}

// These are envoy.service.discovery.v3's DiscoveryRequest and DeltaDiscoveryRequest.
var (
	sotwFields  = requestFields{version: 1, node: 2, names: 3, typeURL: 4, nonce: 5, rejection: 6}
	deltaFields = requestFields{node: 1, typeURL: 2, names: 3, unsubscribe: 4, initialVersions: 5, nonce: 6, rejection: 7}
)

// Every map entry has these field numbers.
const entryKey, entryValue = 1, 2

var errNotUTF8 = errors.New("a text field holds invalid UTF-8")

// request is a discovery request of either form, whose fields stay in its own bytes. Every
// ACK may repeat all names and the node, and decoding them would be most of a push's garbage.
type request struct {
	encoded []byte

	// node is nil if the request has none.
	node                    []byte
	version, typeURL, nonce []byte
	rejection               *statuspb.Status
	// names is the whole subscription in the state-of-the-world form, and what is added in the delta form.
	names           [][]byte
	unsubscribe     [][]byte
	initialVersions []heldVersion
}

// heldVersion is a resource that a reconnecting delta client has already.
type heldVersion struct {
	name, version []byte
}

var requests = sync.Pool{New: func() any { return &request{} }}

// release ends the use of the request and of all its slices.
func (r *request) release() { requests.Put(r) }

func (r *request) decode(fields *requestFields) error {
	*r = request{encoded: r.encoded, names: r.names[:0]}
	return wire.EachField(r.encoded, func(field protowire.Number, value []byte) error {
		switch field {
		case fields.node:
			// Protobuf merges a message that comes twice, just as it would their concatenation.
			if r.node != nil {
				value = append(r.node, value...)
			}
			r.node = value
			return nil
		case fields.rejection:
			if r.rejection == nil {
				r.rejection = &statuspb.Status{}
			}
			return proto.UnmarshalOptions{Merge: true}.Unmarshal(value, r.rejection)
		case fields.initialVersions:
			return r.addHeldVersion(value)
		case fields.names:
			r.names = append(r.names, value)
		case fields.unsubscribe:
			r.unsubscribe = append(r.unsubscribe, value)
		case fields.version:
			r.version = value
		case fields.typeURL:
			r.typeURL = value
		case fields.nonce:
			r.nonce = value
		default:
			return nil
		}
		return checkText(value)
	})
}

func (r *request) addHeldVersion(entry []byte) error {
	var held heldVersion
	err := wire.EachField(entry, func(field protowire.Number, value []byte) error {
		switch field {
		case entryKey:
			held.name = value
		case entryValue:
			held.version = value
		}
		return nil
	})
	r.initialVersions = append(r.initialVersions, held)
	return errors.Join(err, checkText(held.name), checkText(held.version))
}

func checkText(value []byte) error {
	if !utf8.Valid(value) {
		return errNotUTF8
	}
	return nil
}
