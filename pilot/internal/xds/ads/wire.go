package ads

// This file holds all use of gRPC's experimental codec and buffer APIs.

import (
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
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

// Version is a hash of content, so that replicas agree on it. Zero means no resource.
type Version uint64

// foreignVersion stands for a version that some other server issued.
const foreignVersion Version = 1

func (v Version) String() string { return strconv.FormatUint(uint64(v), 16) }

func parseVersion(text string) Version {
	if v, err := strconv.ParseUint(text, 16, 64); err == nil && v != 0 {
		return Version(v)
	}
	return foreignVersion
}

// Resource is an encoded resource, shared by every stream that sends it.
type Resource struct {
	// Warms marks a cluster that its client will not use until the endpoints
	// of the same name arrive after it, whether or not they changed.
	Warms bool

	name    string
	version Version
	// Each is a whole "resources" field of a response. They share their bytes.
	sotw, delta mem.SliceBuffer
}

// NewResource frames a copy of a marshalled resource for both forms of the protocol. Its
// Any is field 2 of a state-of-the-world response and also of a delta Resource,
// so one form is a suffix of the other.
func NewResource(typ xds.Type, name string, value []byte) *Resource {
	v := max(Version(xxhash.Sum64(value)), foreignVersion+1)
	text := v.String()
	anySize := fieldSize(len(typ.URL())) + fieldSize(len(value))
	resourceSize := fieldSize(len(text)) + fieldSize(len(name)) + fieldSize(anySize)

	b := make([]byte, 0, fieldSize(resourceSize))
	b = appendHeader(b, responseResources, resourceSize)
	b = appendString(b, resourceVersion, text)
	b = appendString(b, resourceName, name)
	sotwStart := len(b)
	b = appendHeader(b, resourceBody, anySize)
	b = appendString(b, anyTypeURL, typ.URL())
	b = append(appendHeader(b, anyValue, len(value)), value...)
	return &Resource{name: name, version: v, sotw: b[sotwStart:], delta: b}
}

// emptyResource has only its name, which is field 1 of every type.
func emptyResource(typ xds.Type, name string) *Resource {
	return NewResource(typ, name, appendString(nil, 1, name))
}

// Size returns the encoded length in bytes, or 0 for nil.
func (r *Resource) Size() int {
	if r == nil {
		return 0
	}
	return r.sotw.Len()
}

// Equal reports whether two resources, either of which may be nil, have the same content.
func (r *Resource) Equal(other *Resource) bool { return r.Version() == other.Version() }

// Version returns 0 for nil.
func (r *Resource) Version() Version {
	if r == nil {
		return 0
	}
	return r.version
}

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
