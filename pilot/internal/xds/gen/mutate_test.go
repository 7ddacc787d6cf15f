package gen

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

// fieldPath leads from a spec to one value.
type fieldPath []protoreflect.FieldDescriptor

// fieldPaths lists every field under a message, so that one which Istio adds is tried without a change here.
func fieldPaths(message protoreflect.MessageDescriptor, parent fieldPath) (paths []fieldPath) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if slices.Contains(parent, field) {
			continue
		}
		path := append(slices.Clip(parent), field)
		paths = append(paths, path)
		if inner := valueOf(field).Message(); inner != nil && inner.FullName() != durationName {
			paths = append(paths, fieldPaths(inner, path)...)
		}
	}
	return paths
}

const durationName = "google.protobuf.Duration"

func valueOf(field protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	if field.IsMap() {
		return field.MapValue()
	}
	return field
}

var (
	oddHosts = []string{
		"echo", "pay", "ECHO.shop.svc.cluster.local.", "pay.bank.svc.cluster.local", "db.example.com", "front.example.com", "alias",
		"*", "*.example.com", "*.local", "10.0.0.1", "::1", "a_b.example.com",
	}
	oddTexts = []string{
		"", " ", "*", "/", ".*", "(", `\Q`, "a|b", "(?i)a", "é", "\x00", "a\r\nb", "a-bin", "A-BIN", ":path", "User", "user", "grpc-timeout",
		"v1", "POST", "~weight-1", strings.Repeat("a", 1024),
	}
	oddLocalities = []string{"eu", "us", "eu/a", "eu/*", "*", "*/a", "eu/a/~weight-1", "eu//x"}
	namespaces    = []string{"shop", "bank", "istio-system"}

	// likelyTexts holds, by field name, values that stand a chance of being valid and of naming something.
	likelyTexts = map[protoreflect.Name][]string{
		"host": oddHosts, "hosts": append([]string{"./*", "*/*", "bank/*", "~/*"}, oddHosts...),
		"name": {"v1", "v2", "part", "grpc"}, "subset": {"v1", "v2", "v9"}, "gateways": {"mesh", "edge"},
		"namespace": namespaces, "source_namespace": namespaces, "root_namespace": namespaces, "export_to": {".", "*", "~", "bank"},
		"from": oddLocalities, "to": oddLocalities, "locality": oddLocalities,
		"failover_priority": {"version", "version=v2", "topology.kubernetes.io/zone"},
		"retry_on":          {"5xx", "retriable-status-codes", ",", "reset, 503", "retriable-4xx"},
		"grpc_status":       {"OK", "unavailable", "14"}, "protocol": {"GRPC", "http", "TCP", "UDP"},
		"labels": {"version", "v1", "v2"}, "ports": {"grpc", "80"},
		"key": {
			"source.ip", "source.principal", "destination.ip", "connection.sni", "request.auth.claims[a]", "request.headers[Host]",
			"request.headers[Grpc-Timeout]", "request.headers[:scheme]", "request.headers[User]",
		},
		"paths": {"/{*}/(", "/a/{**}", "*/a", "/a*"}, "principals": {"cluster.local/ns/a/sa/*", "*/sa/a", "cluster.local"},
		"ip_blocks": {"10.0.0.1/8", "::ffff:10.0.0.0/104", "::ffff:0:0/90", "::/0"},
		"address":   {"10.0.0.1", "::ffff:10.0.0.1", "fe80::1%eth0", "2001:DB8::1", "0.0.0.0", "unix:///a", "a.example.com", "A.example.com."},
	}
	oddNumbers   = []int64{-1, 0, 1, 2, 7, 80, 81, 99, 100, 101, 200, 503, 65535, 65536, 8 << 20, math.MaxInt32, math.MaxUint32, math.MaxInt64}
	oddFractions = []float64{-1, 0, 1e-300, 0.5, 100, 101, math.MaxFloat64, math.Inf(1), math.NaN()}
	oddDurations = []time.Duration{-time.Second, 0, 1, time.Millisecond - 1, time.Millisecond, time.Second, math.MaxInt64}
)

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// mutate sets the field at the end of a path, and makes whatever leads to it.
func mutate(random *rand.Rand, message protoreflect.Message, path fieldPath) {
	field := path[0]
	var inner protoreflect.Value
	switch {
	case field.IsMap():
		entries, key := message.Mutable(field).Map(), oddValue(random, field.MapKey(), field.Name()).MapKey()
		if field.MapValue().Message() == nil {
			entries.Set(key, oddValue(random, field.MapValue(), field.Name()))
			return
		}
		inner = entries.Mutable(key)
	case field.IsList() && field.Message() == nil:
		message.Mutable(field).List().Append(oddValue(random, field, field.Name()))
		return
	case field.IsList():
		list := message.Mutable(field).List()
		if list.Len() == 0 {
			list.AppendMutable()
		}
		// A copy of an item is more often valid than an empty one.
		inner = list.Get(random.IntN(list.Len()))
		if random.IntN(4) == 0 {
			inner = protoreflect.ValueOfMessage(proto.Clone(inner.Message().Interface()).ProtoReflect())
			list.Append(inner)
		}
	case field.Message() == nil:
		message.Set(field, oddValue(random, field, field.Name()))
		return
	default:
		inner = message.Mutable(field)
	}
	if duration, ok := inner.Message().Interface().(*durationpb.Duration); ok {
		duration.Reset()
		proto.Merge(duration, durationpb.New(pick(random, oddDurations...)))
	} else if len(path) > 1 {
		mutate(random, inner.Message(), path[1:])
	}
}

func oddValue(random *rand.Rand, field protoreflect.FieldDescriptor, name protoreflect.Name) protoreflect.Value {
	number := pick(random, oddNumbers...)
	switch field.Kind() {
	case protoreflect.StringKind:
		if likely := likelyTexts[name]; likely != nil && random.IntN(5) > 0 {
			return protoreflect.ValueOf(pick(random, likely...))
		}
		return protoreflect.ValueOf(pick(random, oddTexts...))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(random.IntN(2) == 0)
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		return protoreflect.ValueOf(values.Get(random.IntN(values.Len())).Number())
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(int32(number))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(uint32(number))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(number)
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOf(uint64(number))
	case protoreflect.FloatKind:
		return protoreflect.ValueOf(float32(pick(random, oddFractions...)))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(pick(random, oddFractions...))
	default:
		return protoreflect.ValueOf([]byte(pick(random, oddTexts...)))
	}
}
