package analysis

import (
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// signal is one of the things that a telemetry provider can take.
type signal struct {
	name, kinds string
	takenBy     func(ir.TelemetryProvider) bool
	// lacking holds the kinds that take it only under istiod.
	lacking []string
}

var (
	logSignal    = signal{"access logs", "envoyFileAccessLog or envoyOtelAls", func(p ir.TelemetryProvider) bool { return p.Log.IsSet() }, []string{"envoyHttpAls", "envoyTcpAls", "stackdriver"}}
	spanSignal   = signal{"spans", "opentelemetry", func(p ir.TelemetryProvider) bool { return p.Tracer.IsSet() }, []string{"zipkin", "datadog", "skywalking", "lightstep", "opencensus", "stackdriver"}}
	metricSignal = signal{"metrics", "prometheus", func(p ir.TelemetryProvider) bool { return p.Prometheus }, []string{"stackdriver"}}
)

// telemetry reports the providers that lead nowhere, and an object that loses to another.
func (a *auditor) telemetry(object *ir.Telemetry) {
	for i, rule := range object.Logging {
		a.telemetryProviders(object.Source, model.ItemPath("spec.accessLogging", i)+".providers", rule.Providers, logSignal)
	}
	for i, rule := range object.Tracing {
		a.telemetryProviders(object.Source, model.ItemPath("spec.tracing", i)+".providers", rule.Providers, spanSignal)
	}
	for i, rule := range object.Metrics {
		a.telemetryProviders(object.Source, model.ItemPath("spec.metrics", i)+".providers", rule.Providers, metricSignal)
	}
	if !object.Selector.Empty() || len(object.Targets) > 0 {
		return
	}
	if first := a.resolver(nil).NamespaceTelemetry(object.Ref.Namespace); first != object {
		a.warn(model.CodeOverridden, object.Source, "spec.selector", first.Name()+" is older, and has no selector either", noEffect)
	}
}

func (a *auditor) meshTelemetry(mesh *ir.Mesh) {
	a.telemetryProviders(mesh.Source, "defaultProviders.accessLogging", mesh.Telemetry.DefaultLogging, logSignal)
	a.telemetryProviders(mesh.Source, "defaultProviders.tracing", mesh.Telemetry.DefaultTracing, spanSignal)
	a.telemetryProviders(mesh.Source, "defaultProviders.metrics", mesh.Telemetry.DefaultMetrics.Get().Slice(), metricSignal)
}

func (a *auditor) telemetryProviders(object *ir.Source, list string, names []string, s signal) {
	for i, name := range names {
		provider, known := a.mesh.Config.Telemetry.Provider(name)
		field, effect := model.ItemPath(list, i), "sidecars send it no "+s.name
		switch {
		case !known && a.partial && a.mesh.Config == ir.DefaultMesh:
			a.warn(model.CodeUnknownReference, object, field, "there is no MeshConfig to look the provider up in", "it is taken to exist (to check it, pass --meshConfig)")
		case !known:
			defined := []string{ir.EnvoyProvider, ir.PrometheusProvider}
			for _, other := range a.mesh.Config.Telemetry.Providers {
				defined = append(defined, other.Name)
			}
			a.warn(model.CodeUnknownReference, object, field, fmt.Sprintf("MeshConfig's extensionProviders has no %.80q%s", name, suggest.Hint(name, defined)), effect)
		case !s.takenBy(provider):
			code := model.CodeUnknownReference
			if slices.Contains(s.lacking, provider.Kind) {
				code = model.CodeUnsupportedByEnvoy
			}
			a.warn(code, object, field, fmt.Sprintf("provider %.80q is of the kind %q, and %s need a valid %s", name, provider.Kind, s.name, s.kinds), effect)
		default:
			if cause := a.collectorFault(provider); cause != "" {
				a.warn(model.CodeUnknownReference, object, field, fmt.Sprintf("provider %.80q: %s", name, cause), "no "+s.name+" reach it")
			}
		}
	}
}

func (a *auditor) collectorFault(provider ir.TelemetryProvider) string {
	to, overGRPC := provider.Log.Get().Collector, true
	if provider.Tracer.IsSet() {
		to, overGRPC = provider.Tracer.Get().Collector, provider.Tracer.Get().Path == ""
	}
	services := a.services.Of(to.Host)
	switch {
	case to.Host == "" || a.mayExist(to.Host):
		return ""
	case len(services) == 0:
		return a.noService(to.Host)
	case to.Namespace != "" && services[0].Namespace != to.Namespace:
		return fmt.Sprintf("namespace %s's definition of %s comes before any of %s", services[0].Namespace, to.Host, to.Namespace)
	}
	port, ok := resolve.PortOf(services[0], to.Port)
	if !ok {
		return fmt.Sprintf("%s has no port %d (it has %s)", to.Host, to.Port, portList(services[0]))
	}
	if overGRPC && services[0].Resolution != model.Alias && !slices.Contains([]string{"GRPC", "GRPC-WEB", "HTTP2"}, port.Protocol) {
		return fmt.Sprintf("port %d of %s is not declared as grpc or http2", to.Port, to.Host)
	}
	return ""
}
