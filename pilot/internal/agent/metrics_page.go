package agent

import (
	"bytes"

	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"
)

// checkPage finds a line that would make Prometheus drop a whole page in the text format.
// It goes piece by piece, since parsed metrics take many times the memory of their text.
func checkPage(page []byte) error {
	const pieceSize = 64 << 10
	parser := expfmt.NewTextParser(prommodel.UTF8Validation)
	for len(page) > 0 {
		end := min(pieceSize, len(page)-1)
		end += bytes.IndexByte(page[end:], '\n') + 1 // the page ends with one
		if _, err := parser.TextToMetricFamilies(bytes.NewReader(page[:end])); err != nil {
			return err
		}
		page = page[end:]
	}
	return nil
}

// appendNewFamilies adds the lines of more to page, but for the families that it has already: each may appear only once.
func appendNewFamilies(page *bytes.Buffer, more []byte) {
	taken := map[string]bool{}
	for line := range bytes.Lines(page.Bytes()) {
		if name := metricName(line); len(name) > 0 && !taken[string(name)] {
			taken[string(name)] = true
		}
	}
	for line := range bytes.Lines(more) {
		if !taken[string(metricName(line))] {
			page.Write(line)
		}
	}
}

// metricName returns the name that a sample, or a line of HELP or TYPE, is about.
func metricName(line []byte) []byte {
	line = bytes.TrimPrefix(bytes.TrimPrefix(line, []byte("# HELP ")), []byte("# TYPE "))
	if end := bytes.IndexAny(line, "{ \n"); end >= 0 {
		return line[:end]
	}
	return line
}
