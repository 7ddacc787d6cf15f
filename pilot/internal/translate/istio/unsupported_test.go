package istio

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
)

// A field that a later istio.io/api adds fails here, until somebody decides what becomes of it.
func TestEveryFieldIsClassified(t *testing.T) {
	seen := map[protoreflect.FullName]bool{}
	var visit func(protoreflect.MessageDescriptor)
	visit = func(message protoreflect.MessageDescriptor) {
		if seen[message.FullName()] || message.ParentFile().Package() == "google.protobuf" {
			return
		}
		seen[message.FullName()] = true
		s, _ := supportOf(message)
		listed := strings.Fields(s.honoured + " " + s.elsewhere)
		for _, o := range s.omitted {
			listed = append(listed, strings.Fields(o.fields)...)
		}
		fields := message.Fields()
		if len(listed) > fields.Len() {
			t.Errorf("%s: a field is listed twice, or does not exist: %v", message.FullName(), listed)
		}
		for i := range fields.Len() {
			field := fields.Get(i)
			if !slices.Contains(listed, field.JSONName()) {
				t.Errorf("%s is neither honoured nor warned about", field.FullName())
			}
			if listsField(s.honoured, field) && field.Message() != nil && !field.IsMap() {
				visit(field.Message())
			}
		}
	}
	for _, root := range []proto.Message{
		&networking.Sidecar{}, &meshv1.MeshConfig{},
	} {
		visit(root.ProtoReflect().Descriptor())
	}
	if len(seen) != len(support) {
		t.Errorf("%d messages are in use, but %d are classified", len(seen), len(support))
	}
}
