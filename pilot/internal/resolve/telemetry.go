package resolve

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Telemetry is how a sidecar logs, counts and traces its traffic. It is comparable.
type Telemetry struct {
	Client, Server Reporting
	Support        model.TelemetrySupport
}

// Reporting is what a sidecar reports in one mode.
type Reporting struct {
	Logs    model.List[AccessLog]
	Tracing ir.Optional[Tracing]
	Metrics model.List[Metric]
}

// AccessLog is a log with the CEL expression, if any, that chooses its entries.
type AccessLog struct {
	ir.AccessLog
	Filter string
}

// Tracing is a tracer with its settings.
type Tracing struct {
	ir.Tracer
	ir.TraceSettings
	// Service names the workload, unless its environment does. Then workloads can share their listeners.
	Service string
}

// Metric is one that is on, less some of its tags.
type Metric struct {
	ir.Metric
	Without model.List[string]
}

// CollectorCluster names the cluster that leads to a collector.
func CollectorCluster(to ir.Collector) xds.ClusterName {
	return xds.ClusterName{Host: to.Host, Port: to.Port}
}

// Clusters returns those that the sidecar must have, whatever its Scope imports. Their services need not exist.
func (t Telemetry) Clusters() (names []xds.ClusterName) {
	add := func(to ir.Collector) {
		if name := CollectorCluster(to); to.Host != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, reporting := range [...]Reporting{t.Client, t.Server} {
		add(reporting.Tracing.Get().Collector)
		for log := range reporting.Logs.All() {
			add(log.Collector)
		}
	}
	return names
}

func (r Resolver) telemetry() Telemetry {
	mesh, objects := r.Catalog.Mesh().Config.Telemetry, r.telemetries()
	reporting := func(mode ir.WorkloadMode) Reporting {
		logs := slices.DeleteFunc(accessLogs(mesh, objects, mode), func(log AccessLog) bool { return r.isImpostor(log.Collector) })
		return Reporting{Logs: model.ListOf(logs...), Tracing: r.tracing(mesh, objects, mode), Metrics: metrics(mesh, objects, mode)}
	}
	return Telemetry{Client: reporting(ir.AsClient), Server: reporting(ir.AsServer), Support: r.Client.Telemetry()}
}

// isImpostor reports whether another namespace's service would get what is meant for a collector.
func (r Resolver) isImpostor(to ir.Collector) bool {
	return to.Namespace != "" && r.definition(r.Host(to.Host)) != nil && !r.leadsTo(to.Namespace, to.Host)
}

// telemetries returns those that hold for the client, the widest first: the root namespace's oldest without
// a selector, its own namespace's, and then all that select it, the oldest first.
func (r Resolver) telemetries() []*ir.Telemetry {
	if !r.Catalog.Mesh().hasTelemetries {
		return nil
	}
	root, namespace := r.Catalog.Mesh().RootNamespace(), r.Client.Namespace()
	var objects []*ir.Telemetry
	for _, namespace := range slices.Compact([]string{root, namespace}) {
		if wide := r.NamespaceTelemetry(namespace); wide != nil {
			objects = append(objects, wide)
		}
	}
	own := slices.DeleteFunc(selectingClient[*ir.Telemetry](r, SelectedTelemetriesKey, namespace), func(t *ir.Telemetry) bool {
		return t.Selector.Empty() && len(t.Targets) == 0 || r.missesTargets(t.Source, t.Targets)
	})
	slices.SortFunc(own, ByAge)
	return append(objects, own...)
}

// NamespaceTelemetry returns the oldest that is for all workloads of a namespace, or nil.
func (r Resolver) NamespaceTelemetry(namespace string) *ir.Telemetry {
	for _, rule := range r.Catalog.Lookup(Key{SelectedTelemetriesKey, namespace, ""}).(selected[*ir.Telemetry]).rules {
		if len(rule.Object.Targets) == 0 {
			return rule.Object
		}
	}
	return nil
}

// accessLogs gives the providers of the narrowest object that names any. The rules of all objects say which are on, and how filtered.
func accessLogs(mesh ir.MeshTelemetry, objects []*ir.Telemetry, mode ir.WorkloadMode) []AccessLog {
	inUse, states := mesh.DefaultLogging, map[string]ir.LoggingRule{}
	for _, object := range objects {
		var named []string
		for _, rule := range object.Logging {
			if !rule.Mode.Covers(mode) {
				continue
			}
			for _, name := range rule.Providers {
				states[strings.ToLower(name)] = rule
				named = append(named, name)
				inUse = named
			}
			if len(rule.Providers) == 0 {
				for _, name := range append(distinctNames(inUse), meshLogFile) {
					states[name] = ir.LoggingRule{Disabled: rule.Disabled, Filter: cmp.Or(rule.Filter, states[name].Filter)}
				}
			}
		}
	}
	var logs []AccessLog
	provided := false
	add := func(name string, log ir.AccessLog) {
		provided = true
		if !states[name].Disabled {
			logs = append(logs, AccessLog{log, states[name].Filter})
		}
	}
	for _, name := range distinctNames(inUse) {
		if provider, _ := mesh.Provider(name); provider.Log.IsSet() {
			add(name, provider.Log.Get())
		}
	}
	if !provided && mesh.LogFile != "" {
		add(meshLogFile, ir.AccessLog{Path: mesh.LogFile, Format: mesh.LogFormat})
	}
	return logs
}

// meshLogFile stands for MeshTelemetry.LogFile among the names of providers.
const meshLogFile = ""

func distinctNames(names []string) []string {
	lower := make([]string, len(names))
	for i, name := range names {
		lower[i] = strings.ToLower(name)
	}
	slices.Sort(lower)
	return slices.Compact(lower)
}

func (r Resolver) tracing(mesh ir.MeshTelemetry, objects []*ir.Telemetry, mode ir.WorkloadMode) (none ir.Optional[Tracing]) {
	providers, settings := mesh.DefaultTracing, mesh.Tracing
	for _, object := range objects {
		for _, rule := range object.Tracing {
			if !rule.Mode.Covers(mode) {
				continue
			}
			settings = rule.Under(settings)
			if len(rule.Providers) > 0 {
				providers = rule.Providers
			}
		}
	}
	if len(providers) == 0 || settings.Disabled.Get() {
		return none
	}
	provider, _ := mesh.Provider(providers[0])
	if !provider.Tracer.IsSet() || r.isImpostor(provider.Tracer.Get().Collector) {
		return none
	}
	tracing := Tracing{Tracer: provider.Tracer.Get(), TraceSettings: settings}
	if !r.Client.Telemetry().NamedInEnvironment {
		application := cmp.Or(r.Client.Label("service.istio.io/canonical-name"), r.Client.Label("app.kubernetes.io/name"), r.Client.Label("app"), "istio-proxy")
		tracing.Service = application + "." + r.Client.Namespace()
	}
	return ir.Some(tracing)
}

// metrics applies the overrides for Prometheus, if it is among the providers that were named last.
func metrics(mesh ir.MeshTelemetry, objects []*ir.Telemetry, mode ir.WorkloadMode) model.List[Metric] {
	isPrometheus := func(name string) bool {
		provider, _ := mesh.Provider(name)
		return provider.Prometheus
	}
	inUse := slices.ContainsFunc(mesh.DefaultMetrics.Or(model.ListOf(ir.PrometheusProvider)).Slice(), isPrometheus)
	var overrides []ir.MetricOverride
	for _, object := range objects {
		for _, rule := range object.Metrics {
			if len(rule.Providers) > 0 {
				inUse = slices.ContainsFunc(rule.Providers, isPrometheus)
			}
			if inUse {
				overrides = append(overrides, rule.Overrides...)
			}
		}
	}
	var on []Metric
	for _, name := range ir.StandardMetrics {
		if metric, disabled := overridden(name, overrides, mode); inUse && !disabled {
			on = append(on, metric)
		}
	}
	return model.ListOf(on...)
}

func overridden(name ir.Metric, overrides []ir.MetricOverride, mode ir.WorkloadMode) (metric Metric, disabled bool) {
	removed := map[string]bool{}
	for _, override := range overrides {
		if !override.Mode.Covers(mode) || override.Metric != ir.AllMetrics && override.Metric != name {
			continue
		}
		disabled = override.Disabled.Or(disabled)
		for _, tag := range override.Tags {
			removed[tag.Name] = true
			if tag.Value != "" {
				delete(removed, tag.Name)
			}
		}
	}
	return Metric{name, model.ListOf(slices.Sorted(maps.Keys(removed))...)}, disabled
}
