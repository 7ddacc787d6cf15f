package config

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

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
	results  []*Result
	findings []model.Finding

	// info is the version last seen, at changedAt. It is yet to be read if stale is set.
	info      fs.FileInfo
	changedAt time.Time
	stale     bool
	// digest is that of the content last parsed.
	digest [sha256.Size]byte
	// missingSince is zero while the file exists.
	missingSince time.Time
}

// refresh reads the file if it has changed and then settled. Events report as
// touched the writes that leave size and time as they were.
func (t *trackedFile) refresh(file listedFile, parse parser, cluster string, touched bool, now time.Time) {
	t.missingSince = time.Time{}
	if touched || t.info == nil || !sameVersion(t.info, file.info) {
		t.info, t.changedAt, t.stale = file.info, now, true
	}
	quiet := now.Sub(t.changedAt)
	if !t.stale || quiet < settleTime {
		return
	}
	data, err := readSettled(file, quiet < writerPatience)
	if errors.Is(err, errUnsettled) || errors.Is(err, fs.ErrNotExist) {
		return
	}
	t.stale = false
	place, digest := model.ObjectRef{File: file.path}, sha256.Sum256(data)
	switch {
	case err != nil:
		t.adopt(unreadableFile(model.Error, place, "cannot read the file: "+reason(err).Error()))
	case len(data) == 0 && len(t.results) > 0:
		t.adopt(unreadableFile(model.Warning, place, "the file is empty (to remove its objects, delete it or leave a comment in it)"))
	case digest != t.digest:
		t.adopt(parse(file.path, cluster, data))
	}
	if t.digest = digest; err != nil {
		t.digest = [sha256.Size]byte{}
	}
}

// adopt takes over what was read. From a partial reading nothing is removed.
func (t *trackedFile) adopt(file File) {
	results := make([]*Result, len(file.Results))
	listed := make(map[Key]bool, len(file.Results))
	for i := range file.Results {
		results[i] = &file.Results[i]
		listed[keyOf(results[i].Ref)] = true
	}
	for _, old := range t.results {
		if file.Partial && !listed[keyOf(old.Ref)] && (old.Ref.Namespace != "" || old.Ref.Kind == meshConfigKind) {
			results = append(results, old)
		}
	}
	t.results, t.findings = results, file.Findings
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
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if !unchanged() {
		return nil, errUnsettled
	}
	return data, err
}

func sameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
