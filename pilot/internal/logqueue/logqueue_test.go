package logqueue

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestABlockedOutputLosesTheLaterLinesAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		var q *Queue
		q = New(writer, func(lines int) { fmt.Fprintln(q, "lost", lines) })
		fmt.Fprintln(q, "first")
		synctest.Wait()

		line := strings.Repeat("x", maxQueuedBytes/4-1) + "\n"
		for range 7 {
			fmt.Fprint(q, line)
		}
		q.Flush(time.Second) // It returns, though nothing reads.

		go func() {
			q.Flush(time.Hour)
			writer.Close()
		}()
		got, err := io.ReadAll(reader)
		if want := "first\n" + strings.Repeat(line, 4) + "lost 3\n"; err != nil || string(got) != want {
			t.Errorf("got %d bytes that end in %q (%v), want %d", len(got), got[len(got)-10:], err, len(want))
		}
	})
}
