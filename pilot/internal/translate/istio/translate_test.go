package istio

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// notCarried holds the fields, or values of them, that say the same as their absence, with the reason.
var notCarried = map[string]string{
	"HTTPRoute.mirror_percent":          "it needs mirror",
	"HTTPRoute.mirror_percentage":       "it needs mirror",
	"Condition.key":                     "it needs values",
	"CorsPolicy.unmatched_preflights=1": "forwarding is the default",
}

// A field that a later istio.io/api adds fails here, until the model has it.
func TestTheModelCarriesEveryField(t *testing.T) {
	checked := 0
	for _, spec := range []proto.Message{
		&networking.VirtualService{}, &networking.DestinationRule{},
		&security.PeerAuthentication{}, &security.RequestAuthentication{}, &security.AuthorizationPolicy{},
	} {
		translated := func() string { return ir.Print(Translate(ir.Source{}, spec, false)) }
		var visit func(protoreflect.Message)
		visit = func(message protoreflect.Message) {
			fields, without := message.Descriptor().Fields(), translated()
			for i := range fields.Len() {
				field := fields.Get(i)
				name := fmt.Sprint(message.Descriptor().Name(), ".", field.Name())
				if notCarried[name] != "" {
					continue
				}
				for _, value := range samplesOf(message, field) {
					inner := set(message, field, value)
					if inner != nil {
						visit(inner)
					} else if checked++; translated() == without && notCarried[fmt.Sprint(name, "=", value)] == "" {
						t.Errorf("%s: %v leaves the model as it is", field.FullName(), value)
					}
					message.Clear(field)
				}
			}
		}
		visit(spec.ProtoReflect())
	}
	if checked < 500 {
		t.Errorf("only %d fields were tried", checked)
	}
}

// samplesOf returns a value for a field or its items, or each of an enumeration's but the default.
func samplesOf(parent protoreflect.Message, field protoreflect.FieldDescriptor) (values []protoreflect.Value) {
	empty := parent.NewField(field)
	switch {
	case field.IsMap():
		empty, field = empty.Map().NewValue(), field.MapValue()
	case field.IsList():
		empty = empty.List().NewElement()
	}
	if enum := field.Enum(); enum != nil {
		for i := 1; i < enum.Values().Len(); i++ {
			values = append(values, protoreflect.ValueOfEnum(enum.Values().Get(i).Number()))
		}
		return values
	}
	if field.Message() != nil {
		return []protoreflect.Value{empty}
	}
	return []protoreflect.Value{scalars[field.Kind()]}
}

var scalars = map[protoreflect.Kind]protoreflect.Value{
	protoreflect.StringKind: protoreflect.ValueOfString("x"), protoreflect.BytesKind: protoreflect.ValueOfBytes([]byte("x")),
	protoreflect.BoolKind: protoreflect.ValueOfBool(true), protoreflect.DoubleKind: protoreflect.ValueOfFloat64(7),
	protoreflect.Int32Kind: protoreflect.ValueOfInt32(7), protoreflect.Int64Kind: protoreflect.ValueOfInt64(7),
	protoreflect.Uint32Kind: protoreflect.ValueOfUint32(7), protoreflect.Uint64Kind: protoreflect.ValueOfUint64(7),
}

// set gives a field one value, and returns that if it is a message.
func set(message protoreflect.Message, field protoreflect.FieldDescriptor, value protoreflect.Value) protoreflect.Message {
	switch {
	case field.IsMap():
		message.Mutable(field).Map().Set(scalars[field.MapKey().Kind()].MapKey(), value)
	case field.IsList():
		message.Mutable(field).List().Append(value)
	default:
		message.Set(field, value)
	}
	inner, _ := value.Interface().(protoreflect.Message)
	return inner
}
