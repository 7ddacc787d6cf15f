package config

import (
	"encoding/base64"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// This file fills a message from a node. Unlike protojson it goes on after a
// fault, and knows the path and line of each.

// members yields the keys of a mapping with their paths. Of a repeated key it yields the last.
func (d *decoder) members(path string, n *node) iter.Seq2[string, member] {
	return func(yield func(string, member) bool) {
		if n.typ != mapNode && n.typ != nullNode {
			d.Refuse(path, "expected a mapping, found %s", n.describe())
			d.lostTLS = d.lostTLS || asksForTLS(n)
		}
		last := make(map[string]int, len(n.members))
		for i, m := range n.members {
			last[m.key] = i
		}
		for i, m := range n.members {
			field := model.ChildPath(path, m.key)
			d.locate(field, m.line)
			const repeated = "the key is given again further on"
			switch {
			case last[m.key] != i && d.guardsAccess(field, m):
				d.Refuse(field, repeated)
			case last[m.key] != i:
				d.Warn(field, repeated, "the last value is used")
			case !yield(field, m):
				return
			}
		}
	}
}

func (d *decoder) message(path string, n *node, target protoreflect.Message) {
	if duration, ok := target.Interface().(*durationpb.Duration); ok {
		value, err := time.ParseDuration(n.text)
		if err != nil {
			d.Refuse(path, "expected a duration such as 1.5s, found %s", n.describe())
		}
		proto.Merge(duration, durationpb.New(value))
		return
	}
	if free, ok := target.Interface().(*structpb.Struct); ok {
		d.freeForm(path, n, free)
		return
	}
	fields := target.Descriptor().Fields()
	if target.Descriptor().ParentFile() == wrapperspb.File_google_protobuf_wrappers_proto {
		d.field(path, n, target, fields.Get(0))
		return
	}
	for field, m := range d.members(path, n) {
		descriptor := fields.ByJSONName(m.key)
		if descriptor == nil {
			descriptor = fields.ByTextName(m.key)
		}
		if descriptor == nil {
			d.unknownField(field, m, func() []string {
				return names(fields.Len(), func(i int) string { return fields.Get(i).JSONName() })
			})
			continue
		}
		d.locate(model.ChildPath(path, descriptor.JSONName()), m.line)
		if m.value.typ != nullNode {
			d.field(field, m.value, target, descriptor)
		}
	}
}

// freeForm refuses nothing, since only the format of a log holds such values.
func (d *decoder) freeForm(path string, n *node, target *structpb.Struct) {
	values, isMapping := d.plain(path, n).(map[string]any)
	if read, err := structpb.NewStruct(values); isMapping && err == nil {
		target.Fields = read.GetFields()
	} else {
		d.Warn(path, "expected a mapping that JSON can hold, found "+n.describe(), "it counts as empty")
	}
}

func (d *decoder) field(path string, n *node, target protoreflect.Message, field protoreflect.FieldDescriptor) {
	if oneof := field.ContainingOneof(); oneof != nil && target.WhichOneof(oneof) != nil {
		d.Refuse(path, "it cannot be set together with %s", target.WhichOneof(oneof).JSONName())
	}
	switch {
	case field.IsMap():
		entries := target.Mutable(field).Map()
		for entry, m := range d.members(path, n) {
			key := d.value(entry, &node{typ: textNode, text: m.key}, field.MapKey(), field.MapKey().Default())
			entries.Set(key.MapKey(), d.value(entry, m.value, field.MapValue(), entries.NewValue()))
		}
	case !field.IsList():
		target.Set(field, d.value(path, n, field, target.NewField(field)))
	case n.typ != listNode:
		d.Refuse(path, "expected a list, found %s", n.describe())
		d.lostTLS = d.lostTLS || asksForTLS(n)
	default:
		list := target.Mutable(field).List()
		for i, item := range n.items {
			itemPath := model.ItemPath(path, i)
			d.locate(itemPath, item.line)
			if item.typ == nullNode {
				d.Refuse(itemPath, "the list item is empty")
			}
			list.Append(d.value(itemPath, item, field, list.NewElement()))
		}
	}
}

// value reads one value of a field's type. It returns zero, filled in if it is a message, or a scalar.
func (d *decoder) value(path string, n *node, field protoreflect.FieldDescriptor, zero protoreflect.Value) protoreflect.Value {
	if n.typ == nullNode {
		return zero
	}
	switch field.Kind() {
	case protoreflect.MessageKind:
		d.message(path, n, zero.Message())
		return zero
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(d.text(path, n))
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(d.enum(path, n, field.Enum().Values()))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(d.boolean(path, n))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(uint32(d.integer(path, n, 0, math.MaxUint32)))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(d.integer(path, n, math.MinInt32, math.MaxInt32)))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOfUint64(uint64(d.integer(path, n, 0, math.MaxInt64)))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(d.integer(path, n, math.MinInt64, math.MaxInt64))
	case protoreflect.BytesKind:
		data, err := base64.StdEncoding.DecodeString(d.text(path, n))
		if err != nil {
			d.Refuse(path, "expected base64, found %s", n.describe())
		}
		return protoreflect.ValueOfBytes(data)
	case protoreflect.DoubleKind, protoreflect.FloatKind:
		var number wrapperspb.DoubleValue
		if protojson.Unmarshal([]byte(n.text), &number) != nil {
			d.Refuse(path, "expected a number, found %s", n.describe())
		}
		if field.Kind() == protoreflect.FloatKind {
			return protoreflect.ValueOfFloat32(float32(number.GetValue()))
		}
		return protoreflect.ValueOfFloat64(number.GetValue())
	default:
		d.Refuse(path, "pilotd cannot read a field of type %s", field.Kind())
		return zero
	}
}

func (d *decoder) text(path string, n *node) string {
	switch n.typ {
	case numberNode, boolNode:
		d.Refuse(path, "expected text, found %s (put it in quotes)", n.describe())
	case listNode, mapNode:
		d.Refuse(path, "expected text, found %s", n.describe())
	default:
	}
	return n.text
}

// boolean also takes the words of YAML 1.1, as kubectl does.
func (d *decoder) boolean(path string, n *node) bool {
	switch strings.ToLower(n.text) {
	case "true", "yes", "y", "on":
		return true
	case "false", "no", "n", "off":
	default:
		d.Refuse(path, "expected true or false, found %s", n.describe())
	}
	return false
}

// integer also takes a number in quotes, as protobuf's JSON form does.
func (d *decoder) integer(path string, n *node, lowest, highest int64) int64 {
	number, err := strconv.ParseFloat(n.text, 64)
	if err != nil || number != math.Trunc(number) || number < float64(lowest) || number > float64(highest) {
		d.CannotServe(path, "expected a whole number from %d to %d, found %s", lowest, highest, n.describe())
		return 0
	}
	return int64(number)
}

func (d *decoder) enum(path string, n *node, values protoreflect.EnumValueDescriptors) protoreflect.EnumNumber {
	value := values.ByName(protoreflect.Name(n.text))
	if number, err := strconv.ParseInt(n.text, 10, 32); err == nil {
		value = values.ByNumber(protoreflect.EnumNumber(number))
	}
	if value == nil {
		known := names(values.Len(), func(i int) string { return string(values.Get(i).Name()) })
		// An API server lets through only the values in its CRD, which may be that of a later Istio.
		d.CannotServe(path, "expected one of %s, found %s%s", strings.Join(known, ", "), n.describe(), d.Hint(n.text, func() []string { return known }))
		return 0
	}
	return value.Number()
}

func names(count int, name func(int) string) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = name(i)
	}
	return all
}
