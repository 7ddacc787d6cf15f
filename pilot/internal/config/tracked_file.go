package config

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// settleTime is how long a file must stay unchanged before it is read.
	settleTime = 15 * time.Millisecond
	// writerPatience is how long an unchanged file that is open for writing is waited for.
	writerPatience = 10 * time.Second
)

var (
	errNotRegular = errors.New("not a regular file")
	errUnsettled  = errors.New("the file is being written")
)

// trackedFile is the last good content of one path.
type trackedFile struct {
	// listedFile is the version last seen, at changedAt. It is yet to be read if stale is set.
	listedFile
	changedAt time.Time
	stale     bool
	// reading is not nil while the file is read on another goroutine.
	reading chan reading
	// digest is that of the last reading, and parsed says whether any has succeeded.
	digest [sha256.Size]byte
	parsed bool
	// missingSince is zero while the file exists.
	missingSince time.Time

	results  []*Result
	findings []model.Finding
	// unread holds the parts that may have security rules, and have been unreadable since unreadSince.
	unread      []unreadText
	unreadSince time.Time
	// unknown means that the path was there at the start, and that its security rules have not all been read since.
	unknown bool
	// offered is what the folder has last taken from the file.
	offered []*Result
}

// reading is the outcome of one attempt to read a file.
type reading struct {
	err    error
	empty  bool
	digest [sha256.Size]byte
	// file is nil if the content is as it was.
	file *File
}

// see notes a version of the file. Events report as touched the writes that leave size and time as they were.
func (t *trackedFile) see(file listedFile, touched bool, now time.Time) {
	if touched || t.info == nil || !sameVersion(t.info, file.info) {
		t.changedAt, t.stale = now, true
	}
	t.listedFile, t.missingSince = file, time.Time{}
}

// reader returns the job of reading the version last seen, which may run on any goroutine.
func (t *trackedFile) reader(parse parser, cluster string, now time.Time) func() reading {
	file, digest := t.listedFile, t.digest
	awaitWriter := now.Sub(t.changedAt) < writerPatience || t.unknown && file.info.Size() == 0
	return func() reading {
		data, err := readSettled(file, awaitWriter)
		if err != nil {
			return reading{err: err}
		}
		r := reading{empty: len(data) == 0, digest: sha256.Sum256(data)}
		if r.digest != digest {
			r.file = new(parse(file.path, cluster, data))
		}
		return r
	}
}

// take acts on a reading, and reports whether that may have changed the file's content or findings.
func (t *trackedFile) take(r reading, blind guess, now time.Time) bool {
	switch {
	case errors.Is(r.err, errUnsettled), errors.Is(r.err, fs.ErrNotExist):
		t.stale = true
		return false
	case r.err != nil:
		t.adopt(unreadableFile(t.path, "cannot read the file: "+reason(r.err).Error(), blind), now)
	case r.file == nil:
		return false
	case r.empty && t.parsed && len(t.results)+len(t.unread) > 0:
		t.findings = []model.Finding{{
			Severity: model.Warning, Object: model.ObjectRef{File: t.path},
			Cause:  "the file is empty (to remove its objects, delete it or leave a comment in it)",
			Effect: keptEffect + ", until pilotd restarts",
		}}
		for _, part := range t.unread {
			t.findings = append(t.findings, part.finding(t.unknown))
		}
	default:
		t.adopt(*r.file, now)
		if r.empty {
			t.findings = append(t.findings, Empty(t.path))
		}
	}
	t.digest, t.parsed = r.digest, t.parsed || r.err == nil
	return true
}

// adopt takes over what was read. From a partial reading nothing is removed.
func (t *trackedFile) adopt(file File, now time.Time) {
	unread := slices.DeleteFunc(slices.Clone(file.unread), func(part unreadText) bool { return !part.matters() })
	guarded := slices.ContainsFunc(unread, unreadText.guardsAccess)
	if len(t.unread) == 0 {
		t.unreadSince = now
	}
	var results []*Result
	listed := make(map[Key]bool, len(file.Results))
	for i := range file.Results {
		result := &file.Results[i]
		// With no last good content to keep, the documents around a syntax error are the best there is.
		if t.unknown || !file.broken && (!guarded || !allows(result)) {
			results, listed[keyOf(result.Ref)] = append(results, result), true
		}
	}
	for _, old := range t.results {
		if file.Partial && !listed[keyOf(old.Ref)] && (old.Ref.Namespace != "" || old.Ref.Kind == meshConfigKind || old.Ref.Kind == meshNetworksKind) {
			results = append(results, old)
		}
	}
	t.results, t.unread, t.unknown = results, unread, t.unknown && len(unread) > 0
	t.findings = file.findings(t.unknown)
}

// allows reports whether an object is an ALLOW, which may count on a DENY beside it.
func allows(result *Result) bool {
	if result.Object == nil {
		return false
	}
	policy, ok := result.Object.Spec.(*security.AuthorizationPolicy)
	return ok && policy.GetAction() == security.AuthorizationPolicy_ALLOW && len(policy.GetRules()) > 0
}

// content returns what the file puts in force.
func (t *trackedFile) content(cluster string) []*Result {
	if !t.unknown {
		return t.results
	}
	return slices.Concat(t.results, unreadFallbacks(t.path, cluster, t.unread))
}

// readSettled reads the listed version of a file, up to just past the size limit.
func readSettled(listed listedFile, awaitWriter bool) ([]byte, error) {
	// Without O_NONBLOCK, a FIFO that took the file's place would block for ever.
	file, err := os.OpenFile(listed.realPath, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	unchanged := func() bool {
		info, err := file.Stat()
		return err == nil && sameVersion(info, listed.info)
	}
	if !unchanged() || awaitWriter && hasWriter(file) {
		return nil, errUnsettled
	}
	data, err := ReadAll(file)
	if !unchanged() {
		return nil, errUnsettled
	}
	return data, err
}

func sameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
