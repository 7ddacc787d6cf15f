package golden_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

type resource struct {
	typ     xds.Type
	name    string
	message proto.Message
	// digest shows a change of the bytes alone, which gives every client a new version.
	digest [sha256.Size]byte
}

func unpack(typ xds.Type, packed *anypb.Any) resource {
	message := must(packed.UnmarshalNew())
	fields := message.ProtoReflect()
	name := fields.Get(fields.Descriptor().Fields().ByNumber(1)).String() // In all four types.
	return resource{typ, name, message, sha256.Sum256(packed.GetValue())}
}

type resources []resource

func (all resources) sorted() resources {
	return slices.SortedFunc(slices.Values(all), func(a, b resource) int { return cmp.Compare(a.name, b.name) })
}

// unlike leaves out the resources that another client got too.
func (all resources) unlike(others resources) resources {
	return slices.DeleteFunc(slices.Clone(all), func(r resource) bool {
		return slices.ContainsFunc(others, func(other resource) bool { return other.digest == r.digest })
	})
}

func each[M proto.Message](all resources) (messages []M) {
	for _, r := range all {
		if message, ok := r.message.(M); ok {
			messages = append(messages, message)
		}
	}
	return messages
}

func (all resources) String() string {
	var text strings.Builder
	for _, r := range all {
		fmt.Fprintf(&text, "--- # %s %s (%x)\n%s", r.typ, r.name, r.digest[:4], toYAML(must(protojson.Marshal(r.message))))
	}
	return text.String()
}

// toYAML keeps the order of a JSON text's fields, and writes short values on one line.
func toYAML(json []byte) string {
	var document yaml.Node
	if err := yaml.Unmarshal(json, &document); err != nil {
		panic(err)
	}
	restyle(&document)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(&document); err != nil {
		panic(err)
	}
	return text.String()
}

func restyle(node *yaml.Node) (width int) {
	const widest = 90
	node.Style, width = 0, len(node.Value)+2
	for _, child := range node.Content {
		width += restyle(child)
	}
	if node.Kind != yaml.ScalarNode && width <= widest {
		node.Style = yaml.FlowStyle
	}
	return width
}
