package ads

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// A state-of-the-world client tells one version for a whole type when it reconnects. That is the XOR
// of its resources' versions. For all but endpoints, a digest of each follows, so that the
// source can tell which ones the client has.

const (
	digestsFollow = "/"
	digestBytes   = 4
	// maxDigests keeps a version to about a kilobyte. With more resources, it has none.
	maxDigests = 128
)

// Resumption is what a client held of one type when its stream began. The zero value is nothing.
type Resumption struct {
	version Version
	digests string
}

// Any reports whether the client held anything.
func (r Resumption) Any() bool { return r.version != 0 }

// Has reports whether the client is known to have held a version of a resource.
func (r Resumption) Has(v Version) bool {
	digest := string(appendDigest(nil, v))
	for rest := r.digests; len(rest) >= len(digest); rest = rest[len(digest):] {
		if strings.HasPrefix(rest, digest) {
			return true
		}
	}
	return false
}

// Lacks reports whether the client is known not to have held it.
func (r Resumption) Lacks(v Version) bool { return r.digests != "" && !r.Has(v) }

// Resumed returns what the client brought to the stream.
func (s *Stream) Resumed(typ xds.Type) Resumption {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[typ].resumed
}

// Held returns the names that a delta client brought to the stream, until it is sent others.
func (s *Stream) Held(typ xds.Type) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, e := range s.watches[typ].entries {
		if e.sent != 0 && e.sentIn == 0 {
			names = append(names, name)
		}
	}
	return names
}

// Holds reports whether a delta client has some version of a resource.
func (s *Stream) Holds(typ xds.Type, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.watches[typ].entries[name]
	return e != nil && e.sent != 0
}

// noteResumption reads a type's first request.
func (w *watchState) noteResumption(r *request) {
	const longest = 2 * (8 + 1 + maxDigests*digestBytes)
	held, digests, _ := strings.Cut(string(r.version[:min(len(r.version), longest)]), digestsFollow)
	if held != "" && held != Version(0).String() || len(r.initialVersions) > 0 {
		w.resumed, w.waits = Resumption{parseVersion(held), digests}, w.sendsFullState()
	}
}

// appendVersion writes the version of all that the client has been sent.
func (w *watchState) appendVersion(text []byte) []byte {
	text = strconv.AppendUint(text, uint64(w.version), 16)
	if w.delta || w.typ == xds.Endpoint || w.count() > maxDigests || w.version == 0 {
		return text
	}
	var room [16]Version // Room for all would double the stack of every stream's sender.
	versions := room[:0]
	for _, e := range w.entries {
		if e.sent != 0 {
			versions = append(versions, e.sent)
		}
	}
	for resource := range w.sharedSent() {
		versions = append(versions, resource.version)
	}
	slices.Sort(versions) // Replicas agree on the text.
	text = append(text, digestsFollow...)
	for _, v := range versions {
		text = appendDigest(text, v)
	}
	return text
}

func appendDigest(text []byte, v Version) []byte {
	var digest [digestBytes]byte
	binary.BigEndian.PutUint32(digest[:], uint32(v))
	return hex.AppendEncode(text, digest[:])
}
