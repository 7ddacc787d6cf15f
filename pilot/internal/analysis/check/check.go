// Package check gives the findings of config files without a server. It runs
// them through the same store, registries and audit that a server would.
package check

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/gateway"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/referent"
	"github.com/pilotd/pilotd/pilot/internal/registry/kube"
	"github.com/pilotd/pilotd/pilot/internal/registry/serviceentry"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// Options says what to check.
type Options struct {
	resolve.Settings
	// Paths names files and folders, or Stdin as "-".
	Paths []string
	Stdin io.Reader
	// MeshConfig names a file, if there is one.
	MeshConfig string
	// Revision is the control plane's. Empty means the default one.
	Revision string
}

// Report is the outcome of a check.
type Report struct {
	// Findings is sorted by place.
	Findings []model.Finding
	// Objects counts the Services, and the Istio objects that pilotd acts on.
	Objects int
}

// Run checks the files. A path that cannot be read is a finding too.
func Run(options Options) Report {
	in := readInput(options)
	findings := model.NewFindings(slog.New(slog.DiscardHandler))
	shards := catalog{}
	entries := serviceentry.New(serviceentry.Options{Shards: shards, Pods: &model.PodIndex{}, Findings: findings})
	services, report := defineServices(in.files, options.Domain)
	entries.UpdateServices(services)
	shards.UpdateShards(services)

	store := config.NewRevisionStore(findings, "", cmp.Or(options.Revision, config.DefaultRevision))
	store.Observe(entries.ApplyConfig)
	store.Load(in.files)
	var snapshot resolve.Snapshot
	edits := ir.Edits{}
	for _, object := range store.Objects() {
		if object.IR != nil {
			edits[object.IR.Origin().Key()] = object.IR
			report.Findings = append(report.Findings, gen.Findings(object.IR)...)
		}
	}
	for key, all := range shards {
		if service := all.Service(); service != nil {
			snapshot.Services = snapshot.Services.With(key.Host, append(slices.Clone(snapshot.Services.Of(key.Host)), &model.DescribedService{Service: service}))
		}
	}
	for key, object := range translateGatewayAPI(store, snapshot.Services, options.Domain, findings) {
		edits[key], report.Findings = object, append(report.Findings, gen.Findings(object)...)
	}
	snapshot.Index, _ = resolve.NewConfigIndex(options.Settings).With(edits)
	for _, file := range in.files {
		report.Objects += len(file.Services)
		for _, result := range file.Results {
			if result.Object == nil || !result.Object.IsReferent() {
				report.Objects++
			}
		}
		report.Findings = append(report.Findings, file.Findings...)
	}
	if report.Objects+len(report.Findings)+len(in.findings) == 0 { // As when the command before a pipe has failed.
		report.Findings = []model.Finding{{Severity: model.Warning, Cause: "the input has no Istio object and no Service", Effect: "nothing is checked"}}
	}
	findings.Set("check", append(append(report.Findings, in.findings...), analysis.AuditFiles(snapshot)...)...)
	report.Findings = findings.List()
	return report
}

// translateGatewayAPI only warns of a Service or a Secret that the files lack, since the cluster may have it.
func translateGatewayAPI(store *config.Store, services resolve.Services, domain string, findings *model.Findings) ir.Edits {
	ctx, edits, own := context.Background(), ir.Edits{}, model.NewFindings(slog.New(slog.DiscardHandler))
	referents := referent.NewStore(ctx, nil)
	controller := gateway.New(gateway.Options{
		Settings: gatewayapi.Settings{Domain: domain, TakenClass: "istio"}, Referents: referents, ServicesOf: services.Of, Findings: own,
		Apply: func(made ir.Edits) { maps.Copy(edits, made) }, Grant: func(model.ObjectID, model.Account, []string) {},
	})
	store.Observe(referents.ApplyConfig)
	store.Observe(controller.ApplyConfig)
	controller.Settle(ctx)
	all := own.List()
	for i, finding := range all {
		if strings.HasPrefix(finding.Cause, "there is no ") || strings.HasSuffix(finding.Cause, "it does not exist") {
			all[i].Severity, all[i].Effect = model.Warning, "unless it is elsewhere, "+finding.Effect
		}
	}
	findings.Set("gatewayapi", all...)
	return edits
}

// catalog is a model.ShardSink for sources that only ever add.
type catalog map[model.ServiceKey]model.EndpointShards

func (c catalog) UpdateShards(update model.ShardUpdate) {
	for key, shard := range update.Shards {
		c[key] = c[key].With(update.Key, shard, "")
	}
}

// defineServices returns the Kubernetes Services as a cluster would publish them.
func defineServices(files []config.File, domain string) (model.ShardUpdate, Report) {
	update := model.ShardUpdate{Key: model.ShardKey{Provider: model.Kubernetes}, Shards: map[model.ServiceKey]*model.Shard{}}
	var report Report
	for _, file := range files {
		for _, manifest := range file.Services {
			var object corev1.Service
			result := manifest.Decode(&object)
			report.Findings = append(report.Findings, result.Findings...)
			if result.Object == nil {
				continue
			}
			service, findings := kube.Define(&object, result.Ref, domain)
			if first := update.Shards[service.ServiceKey]; first != nil {
				place := model.ObjectRef{File: first.Service.Origin.File, Line: first.Service.Origin.Line}
				findings = []model.Finding{{Severity: model.Warning, Cause: "the object is also defined at " + place.String(), Effect: "this definition is ignored"}}
			} else {
				update.Shards[service.ServiceKey] = &model.Shard{Service: service}
				findings = append(findings, portFindings(&object, service)...)
			}
			for _, f := range findings {
				report.Findings = append(report.Findings, result.Object.Finding(f.Severity, f.Field, f.Cause, f.Effect).Coded(f.Code))
			}
		}
	}
	return update, report
}

func portFindings(object *corev1.Service, service *model.Service) []model.Finding {
	var findings []model.Finding
	for i, declared := range object.Spec.Ports {
		port, served := service.Port(uint16(declared.Port))
		if finding, ok := analysis.ProtocolFinding(service, port); ok && served && port.Name == declared.Name {
			finding.Field = model.ItemPath(finding.Field, i)
			findings = append(findings, finding)
		}
	}
	return findings
}
