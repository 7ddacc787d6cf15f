package envoy

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

// longestDuration is as good as for ever. Envoy rejects Go's longest, which is how some write that.
const longestDuration = 10 * 365 * 24 * time.Hour

// CapDurations brings a message's durations into the range that Envoy accepts, but does not look inside
// an Any.
func CapDurations[M proto.Message](message M) M {
	parent := message.ProtoReflect()
	for field, value := range parent.Range {
		switch {
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				CapDurations(value.List().Get(i).Message().Interface())
			}
		default:
			if duration, ok := value.Message().Interface().(*durationpb.Duration); ok {
				parent.Set(field, protoreflect.ValueOfMessage(durationpb.New(min(max(duration.AsDuration(), 0), longestDuration)).ProtoReflect()))
			} else {
				CapDurations(value.Message().Interface())
			}
		}
	}
	return message
}
