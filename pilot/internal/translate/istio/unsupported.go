package istio

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// messageSupport says what becomes of each field of a message. Names are as in YAML, separated by spaces.
type messageSupport struct {
	// honoured fields take effect, for most values at least. Those that are messages have an entry of their own.
	honoured string
	// elsewhere lists the fields that some other check reports on, with all that they hold.
	elsewhere string
	omitted   []omission
}

// omission is the warning for fields that pilotd does not act on.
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

// reportUnsupported notes the fields that a valid spec sets, and that the model does not carry.
func reportUnsupported(r *Report, path string, message protoreflect.Message) {
	s, known := supportOf(message.Descriptor())
	if !known || r.Errors > 0 {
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
			r.note(path, o.cause, o.effect)
		case field.Message() == nil || field.IsMap() || listsField(s.elsewhere, field):
		case field.IsList():
			for j := range value.List().Len() {
				reportUnsupported(r, model.ItemPath(path, j), value.List().Get(j).Message())
			}
		default:
			reportUnsupported(r, path, value.Message())
		}
	}
}
