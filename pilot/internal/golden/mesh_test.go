package golden_test

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/analysis/check"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/kube"
	"github.com/pilotd/pilotd/pilot/internal/registry/serviceentry"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
	"github.com/pilotd/pilotd/pilot/internal/xds/cache"
)

const cluster = "here"

var settings = resolve.Settings{Domain: "cluster.local", Namespace: "istio-system"}

// mesh serves the config in the working directory. WorkloadEntries stand for the pods of its Services.
type mesh struct {
	conn *grpc.ClientConn
	// model and findings are as their golden files hold them.
	model, findings string
}

func startMesh(t *testing.T) *mesh {
	t.Helper()
	m := &mesh{}
	files := []config.File{config.ParseFile("config.yaml", cluster, must(os.ReadFile("config.yaml")))}
	options := check.Options{Settings: settings, Paths: []string{"config.yaml"}}
	if text, err := os.ReadFile("mesh.yaml"); err == nil {
		files, options.MeshConfig = append(files, config.ParseMeshConfig("mesh.yaml", cluster, text)), "mesh.yaml"
	}
	for _, finding := range check.Run(options).Findings {
		m.findings += string(finding.Severity) + ": " + finding.String() + "\n"
	}

	log, metrics, pods := slog.New(slog.DiscardHandler), prometheus.NewRegistry(), &model.PodIndex{}
	findings := model.NewFindings(log)
	engine := cache.New(cache.Options{Cluster: cluster, Settings: settings, Pods: pods, Findings: findings, Log: log, Metrics: metrics})
	entries := serviceentry.New(serviceentry.Options{Shards: engine, Pods: pods, Findings: findings})
	services := servicesOf(files[0])
	entries.UpdateServices(services)
	engine.UpdateShards(services)
	store := config.NewStore(findings, cluster)
	store.Observe(entries.ApplyConfig)
	store.Observe(func(changes []config.Change) { engine.ApplyConfig(config.IREdits(changes)) })
	store.Load(files)
	engine.MarkSynced()
	for _, object := range store.Objects() {
		if object.IR != nil {
			m.model += fmt.Sprintf("--- # %T\n%s", object.IR, toYAML([]byte(ir.Print(object.IR))))
		}
	}

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := ads.NewServer(engine, time.Minute, log, metrics).NewGRPCServer(insecure.NewCredentials())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	m.conn = must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = m.conn.Close() })
	return m
}

func servicesOf(file config.File) model.ShardUpdate {
	update := model.ShardUpdate{Key: model.ShardKey{Provider: model.Kubernetes, Cluster: cluster}, Shards: map[model.ServiceKey]*model.Shard{}}
	for _, manifest := range file.Services {
		var object corev1.Service
		ref := manifest.Decode(&object).Ref
		service, _ := kube.Define(&object, ref, settings.Domain)
		update.Shards[service.ServiceKey] = &model.Shard{Service: service}
	}
	return update
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
