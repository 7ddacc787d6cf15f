package istio

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxUnsupported bounds the Findings about the items of a list.
const maxUnsupported = 500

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

// reportUnsupported warns of the fields that a valid spec sets, and that the model does not carry.
func reportUnsupported(r *Report, path string, spec proto.Message) {
	if r.Errors == 0 {
		// There may be more of these than MaxFindings, since they are not typos that get fixed a screenful at a time.
		r.Findings = append(r.Findings, unsupported(r, path, spec.ProtoReflect())...)
	}
}

func unsupported(r *Report, path string, message protoreflect.Message) (findings []model.Finding) {
	s, known := supportOf(message.Descriptor())
	if !known {
		return nil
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
			findings = append(findings, r.Locate(model.Warning, path, o.cause, o.effect))
		case field.Message() == nil || field.IsMap() || listsField(s.elsewhere, field):
		case field.IsList():
			for j := 0; j < value.List().Len() && len(findings) < maxUnsupported; j++ {
				findings = append(findings, unsupported(r, model.ItemPath(path, j), value.List().Get(j).Message())...)
			}
		default:
			findings = append(findings, unsupported(r, path, value.Message())...)
		}
	}
	return findings
}
