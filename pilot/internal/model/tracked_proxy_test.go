package model

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
)

// oneFieldApart returns the zero client and, for every field however deep, one that differs from it only there.
func oneFieldApart() []Proxy {
	clients := []Proxy{{}}
	var client Proxy
	var vary func(field reflect.Value)
	vary = func(field reflect.Value) {
		switch {
		case field.Type() == reflect.TypeFor[Labels]():
			field.Set(reflect.ValueOf(NewLabels(map[string]string{"app": "x", ZoneLabel: "y"})))
		case field.Type() == reflect.TypeFor[List[ContainerPort]]():
			field.Set(reflect.ValueOf(ListOf(ContainerPort{"x", 1})))
		case field.Type() == reflect.TypeFor[List[string]]():
			field.Set(reflect.ValueOf(ListOf("x")))
		case field.Kind() == reflect.Struct:
			for i := range field.NumField() {
				vary(field.Field(i))
			}
			return
		case field.Kind() == reflect.String:
			field.SetString("x")
		case field.Kind() == reflect.Bool:
			field.SetBool(true)
		default:
			field.SetUint(1)
		}
		clients = append(clients, client)
		field.SetZero()
	}
	vary(reflect.ValueOf(&client).Elem())
	return clients
}

// Every method is called, so one that is added cannot show a field without noting it.
func TestATrackedProxyNotesAllThatItShows(t *testing.T) {
	keys := []string{"x", "app", RegionLabel, ZoneLabel, SubZoneLabel, NetworkLabel, ClusterLabel, NodeLabel}
	for method := range reflect.TypeFor[*TrackedProxy]().Methods() {
		if method.Name == "Seen" || method.Name == "Recall" { // they show no field
			continue
		}
		for _, key := range keys {
			look := func(t *TrackedProxy) string {
				args := []reflect.Value{reflect.ValueOf(t)}
				for i := 1; i < method.Type.NumIn(); i++ {
					args = append(args, map[reflect.Kind]reflect.Value{
						reflect.String: reflect.ValueOf(key), reflect.Struct: reflect.ValueOf(NewLabels(map[string]string{key: "x"})), reflect.Slice: reflect.ValueOf(ExportTo{"."}),
					}[method.Type.In(i).Kind()])
				}
				return fmt.Sprint(method.Func.Call(args)[0])
			}
			for _, first := range oneFieldApart() {
				viewer := first.Track()
				shown := look(viewer)
				attributes, ruledOut := viewer.Seen()
				for _, other := range oneFieldApart() {
					if other.ProxyKey(attributes) == first.ProxyKey(attributes) && !slices.Contains(ruledOut, other.Namespace) && look(other.Track()) != shown {
						t.Errorf("%s(%s) differs between %+v and %+v, which count as alike", method.Name, key, first, other)
					}
				}
			}
		}
	}
}

func TestManyNamespacesRuledOutCountAsSeeingTheOwn(t *testing.T) {
	viewer := (&Proxy{Namespace: "shop"}).Track()
	for i := range maxRuledOut + 1 {
		viewer.In(fmt.Sprint("other", i))
	}
	if attributes, ruledOut := viewer.Seen(); attributes != namespaceAttribute || ruledOut != nil {
		t.Errorf("seen %b, ruled out %v", attributes, ruledOut)
	}
}
