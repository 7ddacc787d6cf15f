package ir

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Print writes any part of the model as YAML on one line, in the order of its fields and without those that are unset.
// Unlike encoding/json, it needs no tag on a field, and writes durations and enumerations as words.
func Print[T any](part T) string { return string(appendValue(nil, reflect.ValueOf(part))) }

func appendValue(text []byte, value reflect.Value) []byte {
	switch part := value.Interface().(type) {
	case interface{ IsSet() bool }: // An Optional.
		return appendValue(text, value.MethodByName("Get").Call(nil)[0])
	case *Source:
		return strconv.AppendQuote(text, part.Ref.String())
	case fmt.Stringer:
		return strconv.AppendQuote(text, part.String())
	}
	if list := value.MethodByName("Slice"); list.IsValid() {
		value = list.Call(nil)[0]
	}
	var items []string
	switch value.Kind() {
	case reflect.Pointer:
		return appendValue(text, value.Elem())
	case reflect.Struct:
		return fmt.Appendf(text, "{%s}", strings.Join(fieldsOf(value), ","))
	case reflect.Map:
		for key, item := range value.Seq2() {
			items = append(items, string(appendValue(fmt.Appendf(nil, "%q:", fmt.Sprint(key)), item)))
		}
		slices.Sort(items)
		return fmt.Appendf(text, "{%s}", strings.Join(items, ","))
	case reflect.Slice:
		for _, item := range value.Seq2() {
			items = append(items, string(appendValue(nil, item)))
		}
		return fmt.Appendf(text, "[%s]", strings.Join(items, ","))
	case reflect.String:
		return strconv.AppendQuote(text, value.String())
	default:
		return fmt.Append(text, value)
	}
}

// fieldsOf writes the fields of an embedded struct as the outer one's own.
func fieldsOf(value reflect.Value) (fields []string) {
	for field, part := range value.Fields() {
		switch {
		case part.IsZero():
		case field.Anonymous && part.Kind() == reflect.Struct:
			fields = append(fields, fieldsOf(part)...)
		default:
			fields = append(fields, string(appendValue(fmt.Appendf(nil, "%q:", field.Name), part)))
		}
	}
	return fields
}
