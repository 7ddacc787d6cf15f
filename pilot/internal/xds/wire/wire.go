// Package wire reads and writes protobuf fields without the generated types,
// for the few messages whose protos would be most of pilotd's garbage.
package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// EachField visits a message's texts and nested messages, and skips its numbers. Values are parts of message.
func EachField(message []byte, visit func(field protowire.Number, value []byte) error) error {
	for len(message) > 0 {
		field, wireType, length := protowire.ConsumeTag(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		message = message[length:]
		length = protowire.ConsumeFieldValue(field, wireType, message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if wireType == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message)
			if err := visit(field, slices.Clip(value)); err != nil {
				return err
			}
		}
		message = message[length:]
	}
	return nil
}

// Writer appends fields to Bytes. Like protobuf, it leaves out empty text and zero.
type Writer struct {
	Bytes []byte
}

// Text writes a string field.
func (w *Writer) Text(field protowire.Number, value string) {
	if value != "" {
		w.Bytes = protowire.AppendString(protowire.AppendTag(w.Bytes, field, protowire.BytesType), value)
	}
}

// Number writes a varint field.
func (w *Writer) Number(field protowire.Number, value uint64) {
	if value != 0 {
		w.Bytes = protowire.AppendVarint(protowire.AppendTag(w.Bytes, field, protowire.VarintType), value)
	}
}

// Fields writes fields that are encoded already.
func (w *Writer) Fields(encoded []byte) { w.Bytes = append(w.Bytes, encoded...) }

// Message writes a nested message's fields first, and then puts their length before them.
func (w *Writer) Message(field protowire.Number, fields func()) {
	w.Bytes = append(protowire.AppendTag(w.Bytes, field, protowire.BytesType), 0)
	start := len(w.Bytes)
	fields()
	size := uint64(len(w.Bytes) - start)
	var room [10]byte
	if length := protowire.AppendVarint(room[:0], size); len(length) == 1 {
		w.Bytes[start-1] = length[0]
	} else {
		w.Bytes = slices.Replace(w.Bytes, start-1, start, length...)
	}
}
