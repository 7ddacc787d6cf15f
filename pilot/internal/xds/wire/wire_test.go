package wire

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestAMessageIsWrittenAndReadAtEveryWidthOfLength(t *testing.T) {
	for _, size := range []int{0, 1, 127, 128, 16383, 16384} {
		content := []byte(strings.Repeat("x", size))
		w := &Writer{}
		w.Number(1, 300)
		w.Message(2, func() { w.Fields(content) })

		want := protowire.AppendBytes([]byte("\x08\xac\x02\x12"), content)
		if !bytes.Equal(w.Bytes, want) {
			t.Errorf("%d bytes: written as %.12q, want %.12q", size, w.Bytes, want)
		}
		var read [][]byte
		visit := func(_ protowire.Number, value []byte) error {
			read = append(read, value)
			return nil
		}
		if err := EachField(want, visit); err != nil || len(read) != 1 || !bytes.Equal(read[0], content) {
			t.Errorf("%d bytes: read %d fields (%v)", size, len(read), err)
		}
		if EachField(want[:len(want)-1], visit) == nil {
			t.Errorf("%d bytes: a message that is cut short was accepted", size)
		}
	}
}
