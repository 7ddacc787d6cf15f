package ads

import (
	"encoding/binary"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc/mem"

	"github.com/pilotd/pilotd/pilot/internal/xds"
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
	// tail, unless nil, has the rest of both.
	tail *tail
}

// tail is the fragments of a resource, which it does not copy.
type tail struct {
	parts mem.BufferSlice
	size  int
}

// NewResource frames a copy of a marshalled resource, which some fragments may continue, for both forms of the protocol. Its
// Any is field 2 of a state-of-the-world response and also of a delta Resource,
// so one form is a suffix of the other.
func NewResource(typ xds.Type, name string, value []byte, fragments ...xds.Fragment) *Resource {
	hash, rest := xxhash.Sum64(value), tail{parts: make(mem.BufferSlice, len(fragments))}
	for i, fragment := range fragments {
		var pair [16]byte
		hash = xxhash.Sum64(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(pair[:0], hash), fragment.Hash))
		rest.parts[i], rest.size = mem.SliceBuffer(fragment.Bytes), rest.size+len(fragment.Bytes)
	}
	v := max(Version(hash), foreignVersion+1)
	text := v.String()
	anySize := fieldSize(len(typ.URL())) + fieldSize(len(value)+rest.size)
	resourceSize := fieldSize(len(text)) + fieldSize(len(name)) + fieldSize(anySize)

	b := make([]byte, 0, fieldSize(resourceSize)-rest.size)
	b = appendHeader(b, responseResources, resourceSize)
	b = appendString(b, resourceVersion, text)
	b = appendString(b, resourceName, name)
	sotwStart := len(b)
	b = appendHeader(b, resourceBody, anySize)
	b = appendString(b, anyTypeURL, typ.URL())
	b = append(appendHeader(b, anyValue, len(value)+rest.size), value...)
	r := &Resource{name: name, version: v, sotw: b[sotwStart:], delta: b}
	if len(fragments) > 0 {
		r.tail = new(rest)
	}
	return r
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
	if r.tail != nil {
		return r.sotw.Len() + r.tail.size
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
