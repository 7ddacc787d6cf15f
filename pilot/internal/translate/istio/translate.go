// Package istio validates Istio's config, and translates it into the neutral model. It knows
// nothing of any client: what one cannot do is for its generator to say.
package istio

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Validate reports what is wrong with a spec, and what pilotd does not act on for any client.
func Validate(r *Report, spec proto.Message) {
	switch spec := spec.(type) {
	case *networking.ServiceEntry:
		validateServiceEntry(r, spec)
	case *networking.WorkloadEntry:
		validateWorkload(r, "spec", spec)
	case *networking.VirtualService:
		validateVirtualService(r, spec)
	case *networking.Gateway:
		validateGateway(r, spec)
	case *networking.DestinationRule:
		validateDestinationRule(r, spec)
	case *networking.Sidecar:
		validateSidecar(r, spec)
		reportUnsupported(r, "spec", spec.ProtoReflect())
	case *security.PeerAuthentication:
		validatePeerAuthentication(r, spec)
	case *security.RequestAuthentication:
		validateRequestAuthentication(r, spec)
	case *security.AuthorizationPolicy:
		validateAuthorizationPolicy(r, spec)
	case *telemetry.Telemetry:
		validateTelemetry(r, spec)
	case *meshv1.MeshConfig:
		validateMeshConfig(r, spec)
		reportUnsupported(r, "", spec.ProtoReflect())
	case *meshv1.MeshNetworks:
		validateMeshNetworks(r, spec)
	}
}

// Translate returns a valid spec in the model's terms, with Istio's defaults filled in.
// It returns nil for a ServiceEntry or a WorkloadEntry, of which a registry makes shards.
func Translate(source ir.Source, spec proto.Message, dryRun bool) ir.Object {
	t := translator{&source}
	switch spec := spec.(type) {
	case *networking.VirtualService:
		return t.routeSet(spec)
	case *networking.Gateway:
		return t.gateway(spec)
	case *networking.DestinationRule:
		return t.backendPolicy(spec)
	case *networking.Sidecar:
		return t.scope(spec)
	case *security.PeerAuthentication:
		return t.peerAuthentication(spec)
	case *security.RequestAuthentication:
		return t.requestAuthentication(spec)
	case *security.AuthorizationPolicy:
		return t.authorization(spec, dryRun)
	case *telemetry.Telemetry:
		return t.telemetry(spec)
	case *meshv1.MeshConfig:
		return t.mesh(spec)
	default:
		return nil
	}
}

// translator makes one object.
type translator struct {
	source *ir.Source
}

// writtenAs notes that a field of the model, below path, has another name in Istio's API.
func (t translator) writtenAs(path, inModel, written string) {
	if t.source.WrittenAs == nil {
		t.source.WrittenAs = map[string]string{}
	}
	t.source.WrittenAs[path+inModel] = path + written
}

// optional translates a message that may be absent.
func optional[M any, T comparable](message *M, translate func(*M) T) ir.Optional[T] {
	if message == nil {
		return ir.Optional[T]{}
	}
	return ir.Some(translate(message))
}

// wrapped translates one of protobuf's wrappers, which may be absent.
func wrapped[T comparable, M any, W interface {
	*M
	GetValue() T
}](wrapper W) ir.Optional[T] {
	return optional(wrapper, func(*M) T { return wrapper.GetValue() })
}

func duration(d *durationpb.Duration) ir.Optional[time.Duration] {
	return optional(d, (*durationpb.Duration).AsDuration)
}

func each[M, T any](messages []M, translate func(M) T) []T {
	return eachAt("", messages, func(_ string, message M) T { return translate(message) })
}

// eachAt gives each item's field path too.
func eachAt[M, T any](list string, messages []M, translate func(path string, message M) T) []T {
	if len(messages) == 0 {
		return nil
	}
	items := make([]T, len(messages))
	for i, message := range messages {
		items[i] = translate(model.ItemPath(list, i), message)
	}
	return items
}
