package ads

// This file and resource.go hold all use of gRPC's experimental codec and buffer APIs.

import (
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Field numbers in envoy.service.discovery.v3 and google.protobuf.Any. Those of
// a response are the same in both forms of the protocol.
const (
	responseVersion   = 1
	responseResources = 2
	responseTypeURL   = 4
	responseNonce     = 5
	responseRemoved   = 6 // delta only

	resourceVersion = 1
	resourceBody    = 2
	resourceName    = 3

	anyTypeURL = 1
	anyValue   = 2
)

// response is a discovery response as concatenated protobuf fields: a header
// of its own, then resources that it shares with other responses.
type response struct {
	typ    xds.Type
	header mem.SliceBuffer
	// parts[0] is the header.
	parts mem.BufferSlice
	size  int
	// changed is the time of the oldest change in the response, or zero.
	changed time.Time
	// leftOut names the resources that did not fit.
	leftOut []string

	// These hold a usual header and one resource, so that most pushes take one allocation.
	headerRoom [104]byte
	partsRoom  [2]mem.Buffer
}

func newResponse(typ xds.Type, resources int) *response {
	r := &response{typ: typ}
	r.header, r.partsRoom[0] = r.headerRoom[:0], &r.header
	r.parts = slices.Grow(r.partsRoom[:1], resources)
	return r
}

func (r *response) add(resource *Resource, delta bool) {
	part := &resource.sotw
	if delta {
		part = &resource.delta
	}
	r.parts = append(r.parts, part)
	r.size += part.Len()
	if resource.tail != nil {
		r.parts, r.size = append(r.parts, resource.tail.parts...), r.size+resource.tail.size
	}
}

func (r *response) remove(name string) {
	r.header = appendString(r.header, responseRemoved, name)
	r.size += fieldSize(len(name))
}

func (r *response) seal(version []byte, nonce string) {
	r.header = append(appendHeader(r.header, responseVersion, len(version)), version...)
	r.header = appendString(r.header, responseTypeURL, r.typ.URL())
	r.header = appendString(r.header, responseNonce, nonce)
}

// inbox gets a request only once the bytes have come, so that a waiting stream holds none.
type inbox struct {
	fields  *requestFields
	request *request
}

// codec passes responses through as they are, reads requests, and leaves other services to protobuf.
type codec struct {
	encoding.CodecV2
}

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if r, ok := message.(*response); ok {
		return r.parts, nil
	}
	return c.CodecV2.Marshal(message)
}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	in, ok := message.(*inbox)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	r := requests.Get().(*request)
	r.encoded = slices.Grow(r.encoded[:0], data.Len())[:data.Len()]
	data.CopyTo(r.encoded)
	in.request = r
	return r.decode(in.fields)
}

func codecOption() grpc.ServerOption {
	return grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(protocodec.Name)})
}

// fieldSize holds for field numbers below 16, whose tag is one byte.
func fieldSize(length int) int { return 1 + protowire.SizeBytes(length) }

func appendHeader(b []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(length))
}

func appendString(b []byte, field protowire.Number, text string) []byte {
	return append(appendHeader(b, field, len(text)), text...)
}
