package config

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxOmissions is far above maxFindings, since these are not typos that get fixed a screenful at a time.
const maxOmissions = 500

// messageSupport says what becomes of each field of a message. Names are as in YAML, separated by spaces.
type messageSupport struct {
	// honoured fields take effect, for most values at least. Those that are messages have an entry of their own.
	honoured string
	// elsewhere lists the fields that some other check reports on, with all that they hold.
	elsewhere string
	omitted   []omission
}

// omission is the warning for fields that gRPC clients do not get as written.
type omission struct {
	fields, cause, effect string
}

func listsField(list string, field protoreflect.FieldDescriptor) bool {
	return slices.Contains(strings.Fields(list), field.JSONName())
}

func supportOf(message protoreflect.MessageDescriptor) (messageSupport, bool) {
	name := strings.TrimPrefix(string(message.FullName()), "istio.")
	s, known := support[strings.TrimPrefix(name, "networking.v1alpha3.")]
	return s, known
}

func (s messageSupport) omission(field protoreflect.FieldDescriptor) (omission, bool) {
	for _, o := range s.omitted {
		if listsField(o.fields, field) {
			return o, true
		}
	}
	return omission{}, false
}

// supportWalk visits the fields that an object sets.
type supportWalk struct {
	object   *Object
	findings []model.Finding
}

// reportOmissions warns of all that gRPC clients do not get as a valid object writes it.
func (r *report) reportOmissions(path string) {
	if r.errors > 0 {
		return
	}
	w := &supportWalk{object: r.object}
	w.message(path, r.object.Spec.ProtoReflect())
	if extra := len(w.findings) - maxOmissions; extra > 0 {
		w.findings = w.findings[:maxOmissions]
		w.warn(path, fmt.Sprintf("%d more fields are left out or approximated", extra), "they are not listed")
	}
	r.findings = append(r.findings, w.findings...)
}

func (w *supportWalk) warn(field, cause, effect string) {
	w.findings = append(w.findings, w.object.Finding(model.Warning, field, cause, effect))
}

func (w *supportWalk) message(path string, message protoreflect.Message) {
	s, known := supportOf(message.Descriptor())
	if !known || !w.values(path, message.Interface()) {
		return
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !message.Has(field) {
			continue
		}
		path, value := model.ChildPath(path, field.JSONName()), message.Get(field)
		switch o, omitted := s.omission(field); {
		case omitted:
			w.warn(path, o.cause, o.effect)
		case field.Message() == nil || field.IsMap() || listsField(s.elsewhere, field):
		case field.IsList():
			for j := range value.List().Len() {
				w.message(model.ItemPath(path, j), value.List().Get(j).Message())
			}
		default:
			w.message(path, value.Message())
		}
	}
}
