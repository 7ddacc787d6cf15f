package kubeclient

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/pilotd/pilotd/pilot/internal/xds/wire"
)

// Object is a pointer to a built-in API type A, such as *corev1.Pod.
type Object[A any] interface {
	*A
	metav1.Object
	message
}

type message interface {
	Unmarshal([]byte) error
}

// Watch mirrors a built-in resource until ctx ends or the client is closed.
//
// Each object goes through slim as soon as it is decoded, and only the result
// is kept. slim also sees deleted objects, and bookmarks, which are empty.
// The first update is Complete, and so is the first after a watch that could not
// be resumed. Both functions are called on the caller's goroutine.
func Watch[A any, P Object[A], T any](ctx context.Context, c *Client, r Resource, slim func(P) T, apply func(Update[T])) {
	w := &watcher[T]{client: c, resource: r, format: protobufFormat[A, P, T]{slim: slim}, apply: apply}
	w.run(ctx, w.list)
}

// maxEventSize is far above what etcd stores. It stops a garbled length from taking all memory.
const maxEventSize = 64 << 20

// protobufFraming is the part of the format that all kinds share.
type protobufFraming struct{}

type protobufFormat[A any, P Object[A], T any] struct {
	protobufFraming
	slim func(P) T
}

func (protobufFraming) MediaType() string { return runtime.ContentTypeProtobuf }

// Page walks the list's fields, which are the same for every kind, so that
// only one object at a time exists in decoded form.
func (protobufFraming) Page(body []byte) (meta metav1.ListMeta, items [][]byte, err error) {
	const metadataField, itemsField = 1, 2
	list, err := openEnvelope(body)
	if err != nil {
		return meta, nil, err
	}
	err = wire.EachField(list, func(field protowire.Number, value []byte) error {
		switch field {
		case metadataField:
			return meta.Unmarshal(value)
		case itemsField:
			items = append(items, value)
		}
		return nil
	})
	return meta, items, err
}

func (protobufFraming) Events(body io.Reader) func() (watch.EventType, []byte, error) {
	reader := bufio.NewReader(body)
	var frame []byte
	var event metav1.WatchEvent
	return func() (_ watch.EventType, _ []byte, err error) {
		if frame, err = readFrame(reader, frame); err != nil {
			return "", nil, err
		}
		event = metav1.WatchEvent{Object: runtime.RawExtension{Raw: event.Object.Raw[:0]}}
		if err := event.Unmarshal(frame); err != nil {
			return "", nil, err
		}
		if watch.EventType(event.Type) == watch.Error {
			var status metav1.Status
			if err := unmarshalEnvelope(event.Object.Raw, &status); err != nil {
				return "", nil, err
			}
			return "", nil, newStatusError(&status)
		}
		object, err := openEnvelope(event.Object.Raw)
		return watch.EventType(event.Type), object, err
	}
}

func (f protobufFormat[A, P, T]) Object(data []byte) (decoded[T], error) {
	object := P(new(A))
	if err := object.Unmarshal(data); err != nil {
		return decoded[T]{}, err
	}
	return decoded[T]{Key{object.GetNamespace(), object.GetName()}, object.GetResourceVersion(), f.slim(object)}, nil
}

// readFrame gives io.EOF only between frames. It reuses buffer.
func readFrame(reader io.Reader, buffer []byte) ([]byte, error) {
	var size uint32
	if err := binary.Read(reader, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxEventSize {
		return nil, fmt.Errorf("an event of %d bytes exceeds the limit of %d", size, maxEventSize)
	}
	frame := slices.Grow(buffer[:0], int(size))[:size]
	_, err := io.ReadFull(reader, frame)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return frame, err
}

// openEnvelope returns the message inside Kubernetes' protobuf wrapper, a runtime.Unknown, without copying it.
func openEnvelope(data []byte) (message []byte, err error) {
	const rawField = 2
	data, ok := bytes.CutPrefix(data, []byte("k8s\x00"))
	if !ok {
		return nil, errors.New("the answer is not in Kubernetes' protobuf encoding")
	}
	err = wire.EachField(data, func(field protowire.Number, value []byte) error {
		if field == rawField {
			message = value
		}
		return nil
	})
	return message, err
}

func unmarshalEnvelope(data []byte, into message) error {
	data, err := openEnvelope(data)
	if err != nil {
		return err
	}
	return into.Unmarshal(data)
}
