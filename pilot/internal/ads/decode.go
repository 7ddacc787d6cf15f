package ads

import (
	"errors"
	"sync"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Field numbers in envoy.service.discovery.v3.DiscoveryRequest.
const (
	requestNode      = 2
	requestNames     = 3
	requestTypeURL   = 4
	requestNonce     = 5
	requestRejection = 6
)

var errNotUTF8 = errors.New("a text field holds invalid UTF-8")

// sotwRequest is a state-of-the-world request whose names stay in its own bytes.
// Every ACK repeats all names, and a string for each would be most of a push's garbage.
type sotwRequest struct {
	request
	encoded []byte
}

var sotwRequests = sync.Pool{New: func() any { return &sotwRequest{} }}

func (r *sotwRequest) decode() error {
	r.request = request{listed: r.listed[:0], pooled: r}
	for rest := r.encoded; len(rest) > 0; {
		field, wireType, length := protowire.ConsumeField(rest)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(rest)
			value, _ := protowire.ConsumeBytes(rest[tagLength:])
			if err := r.setField(field, value); err != nil {
				return err
			}
		}
		rest = rest[length:]
	}
	return nil
}

func (r *sotwRequest) setField(field protowire.Number, value []byte) error {
	merge := proto.UnmarshalOptions{Merge: true}
	switch field {
	case requestNode:
		if r.node == nil {
			r.node = &corev3.Node{}
		}
		return merge.Unmarshal(value, r.node)
	case requestRejection:
		if r.rejection == nil {
			r.rejection = &statuspb.Status{}
		}
		return merge.Unmarshal(value, r.rejection)
	case requestNames:
		r.listed = append(r.listed, value)
	case requestTypeURL:
		r.typeURL = string(value)
	case requestNonce:
		r.nonce = string(value)
	default:
		return nil
	}
	if !utf8.Valid(value) {
		return errNotUTF8
	}
	return nil
}
