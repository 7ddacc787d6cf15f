//go:build ui

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	lrsv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

var screenshot = flag.String("screenshot", "", "save a picture of the status page in this PNG file")

// browser is a real headless Chromium on the status page.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openStatusPage(t *testing.T, pilot *lab.Pilot) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(lab.FindTool(t, "chromium")), chromedp.WindowSize(1280, 1260), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Env("HOME="+t.TempDir()),
		// In the lab's user namespace everyone is root, as whom Chromium runs only without its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := browser{t, ctx}
	b.do(chromedp.Navigate("http://" + pilot.MonitoringAddr + "/"))
	return b
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	lab.Must(b.t, chromedp.Do(b.ctx, actions...))
}

func fromBrowser[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	lab.Must(b.t, err)
	return result
}

func (b browser) expect(id string, texts ...string) {
	b.t.Helper()
	lab.Eventually(b.t, func() error {
		shown := fromBrowser(b, chromedp.Evaluate[string](fmt.Sprintf("document.getElementById(%q).textContent", id)))
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("#%s lacks %q in: %.500s", id, text, shown)
			}
		}
		return nil
	})
}

func (b browser) count(selector string) int {
	b.t.Helper()
	return fromBrowser(b, chromedp.Evaluate[int](fmt.Sprintf("document.querySelectorAll(%q).length", selector)))
}

func TestStatusPage(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	ns := lab.StartAPIServer(t).Namespace(t, "shop")
	ns.Cluster.InstallIstioCRDs(t)
	zones := []string{"us-east1-b", "us-east1-c", "us-east1-d"}
	for _, zone := range zones {
		ns.Put(lab.Node{Name: zone, Region: "us-east1", Zone: zone})
	}
	scale := func(service string, pods int) {
		slice := lab.EndpointSlice{Name: service, Service: service}
		for i := range pods {
			slice.Endpoints = append(slice.Endpoints, lab.Endpoint{IP: lab.NewIP(lab.IPv4), Pod: fmt.Sprint(service, "-", i), Node: zones[i%3], Unready: i == 3})
		}
		ns.Put(lab.Service{Name: service}, slice)
	}
	for service, pods := range map[string]int{"cart": 3, "catalog": 40, "checkout": 14, "echo": 4} {
		scale(service, pods)
	}
	etcd.Do(registrationOf("cart", lab.NewIP(lab.IPv4).String(), "us-west1/us-west1-a"))
	ns.Apply(echoRoutes("timeout: 2s, corsPolicy: {}, route: [{destination: {host: echo}}]"))
	ns.Apply(`{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: edge}, spec: {selector: {istio: ingressgateway},
		servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [shop.example.com]}]}}`)
	ns.Apply(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: edge}, spec: {hosts: [shop.example.com], gateways: [edge], http: [
		{match: [{uri: {prefix: /cart}}], route: [{destination: {host: cart}, weight: 90}, {destination: {host: checkout}, weight: 10}]},
		{route: [{destination: {host: catalog}}]}]}}`)
	pilot := ns.StartPilot(append(etcd.Flags(), "--clusterID", "east", "--loadReports")...)
	client := pilot.XDS(t, lab.XDSOptions{Node: lab.GRPCNode("shop")})
	client.Subscribe(lab.EDS, lab.ClusterName(ns.Host("cart")))
	client.AwaitResponses(lab.EDS, 1)
	scale("cart", 3)
	pilot.ExpectBody("/debug/latency", `"count"`)
	for i := 0; *screenshot != "" && i < 200; i++ { // This gives the chart something to show.
		time.Sleep(500 * time.Millisecond)
		scale("cart", 3)
	}

	page, report := openStatusPage(t, pilot), loadReporter(t, pilot)
	page.expect("summary", "ready")
	report("shop", "web", callsTo(ns.Host("catalog"), 9000, 0), callsTo(ns.Host("cart"), 2400, 0), callsTo(ns.Host("checkout"), 600, 0))
	report("shop", "checkout", callsTo(ns.Host("cart"), 600, 0), callsTo(ns.Host("echo"), 540, 60))
	page.expect("graph", "checkout.shop → echo.shop", "10% fail")
	page.expect("sources", "Kubernetes/east", "Etcd/east", "up")
	page.expect("services", "cart.shop.svc.cluster.local", "Etcd/east", "us-west1/us-west1-a")
	page.expect("clients", client.NodeID())
	page.expect("findings", "corsPolicy")
	page.expect("latency", "ACKs")
	page.expect("gateways", "shop/edge", "HTTP on port 80", `path starts with "/cart"`, "10% outbound|7070||checkout.shop", "endpoints: 13")
	page.do(chromedp.Click(`//div[@id="gateways"]//button`))
	page.expect("explanation", "Gateway shop/edge", "rule 2", "catalog-0")
	page.do(chromedp.Click(`//tr[td="echo.shop.svc.cluster.local"]//button`))
	page.expect("replicas", "ready")
	page.expect("explanation", "The call works", "Client sends", "VirtualService shop/echo", "timeout 2s", "priority 0, weight 1", "none: it is not ready")
	if *screenshot != "" {
		// Or else the picture may keep the height of the longer explanation before.
		page.do(chromedp.EmulateViewport(1280, fromBrowser(page, chromedp.Evaluate[int64]("document.documentElement.offsetHeight"))))
		lab.Must(t, os.WriteFile(*screenshot, fromBrowser(page, chromedp.FullScreenshot(100)), 0o644))
	}

	// A sidecar applies the CORS policy that gRPC goes without.
	page.do(chromedp.Click(`//input[@name="sidecar"]`), chromedp.Click(`//form[@id="question"]//button`))
	page.expect("explanation", "The call works", "VirtualService shop/echo", "CORS", "least request")
}

func TestStatusPageWithALargeMeshAndHostileText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="document.title='broken'">`
	hosts := make([]string, 10_000)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("svc-%d.example.com", i)
	}
	pilot, _ := pilotOnFiles(t, meshObject("ServiceEntry", "shop/many", fmt.Sprintf(
		"hosts: [%s], resolution: STATIC, ports: [{name: grpc, number: 80}], endpoints: [{address: 192.0.2.1, locality: %q}], %[2]q: 1",
		strings.Join(hosts, ", "), markup)))
	rude := lab.GRPCNode("shop")
	rude.Id = markup
	picky := pilot.XDS(t, lab.XDSOptions{Node: rude})
	picky.Reject(lab.EDS, markup)
	picky.Subscribe(lab.EDS, "any")
	pilot.ExpectBody("/debug/status", `"rejection"`)
	pilot.ExpectBody("/debug/services", hosts[len(hosts)-1])
	page := openStatusPage(t, pilot)
	page.expect("services", markup, "more")
	page.expect("clients", markup+"rejected eds: "+markup)
	page.expect("findings", "<img")
	if rows, images := page.count("#services tr"), page.count("img"); rows > 101 || images > 0 {
		t.Errorf("the page has %d rows of services and %d images", rows, images)
	}
	page.do(chromedp.SendKeys("#search", "svc-9999."))
	if page.expect("services", "svc-9999.example.com"); page.count("#services tr") != 2 {
		t.Errorf("the search leaves %d rows, heading included", page.count("#services tr"))
	}
}

func registrationOf(service, ip, locality string) clientv3.Op {
	return clientv3.OpPut(fmt.Sprint("/pilotd/v1/endpoints/shop/", service, "/", lab.Port, "/vm"),
		fmt.Sprintf(`{"Addr": "%s:%d", "Metadata": {"locality": %q}}`, ip, lab.Port, locality))
}

// loadReporter returns a function that sends one report in a workload's name, and waits until it is counted.
func loadReporter(t *testing.T, pilot *lab.Pilot) func(namespace, app string, clusters ...*endpointv3.ClusterStats) {
	conn, err := grpc.NewClient(pilot.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	lab.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return func(namespace, app string, clusters ...*endpointv3.ClusterStats) {
		report := &lrsv3.LoadStatsRequest{Node: lab.GRPCNode(namespace), ClusterStats: clusters}
		report.Node.Metadata, err = structpb.NewStruct(map[string]any{"LABELS": map[string]any{"app": app}})
		lab.Must(t, err)
		stream, err := lrsv3.NewLoadReportingServiceClient(conn).StreamLoadStats(t.Context())
		lab.Must(t, err)
		lab.Must(t, errors.Join(stream.Send(report), stream.CloseSend()))
		for err == nil {
			_, err = stream.Recv()
		}
	}
}

func callsTo(host string, succeeded, failed uint64) *endpointv3.ClusterStats {
	return &endpointv3.ClusterStats{
		ClusterName:           lab.ClusterName(host),
		UpstreamLocalityStats: []*endpointv3.UpstreamLocalityStats{{TotalSuccessfulRequests: succeeded, TotalErrorRequests: failed}},
	}
}

// The reports are made up here, since a thousand real clients would take minutes. tools/interop has real ones.
func TestStatusPageDrawsAThousandServices(t *testing.T) {
	t.Parallel()
	const services = 1000
	name := func(i int) string { return fmt.Sprint("svc-", i%services) }
	var hosts []string
	for i := range services {
		hosts = append(hosts, name(i)+".ns"+fmt.Sprint(i%10)+".svc.cluster.local")
	}
	file := filepath.Join(t.TempDir(), "mesh.yaml")
	saveFile(t, file, meshObject("ServiceEntry", "shop/many", fmt.Sprintf("hosts: [%s], resolution: STATIC, ports: [{name: grpc, number: %d}]", strings.Join(hosts, ", "), lab.Port)))
	pilot := lab.StartPilot(t, "--configDir", filepath.Dir(file), "--loadReports")
	report := loadReporter(t, pilot)
	for i := range services {
		var clusters []*endpointv3.ClusterStats
		for _, callee := range []int{2*i + 1, 2*i + 2, 7 * i} {
			calls, failures := uint64(100_000/(i+1)), uint64(0)
			if callee%services == 777 {
				failures = calls
			}
			clusters = append(clusters, callsTo(hosts[callee%services], calls, failures))
		}
		report(fmt.Sprint("ns", i%10), name(i), clusters...)
	}

	page := openStatusPage(t, pilot)
	page.expect("graph", "40 of 3000 connections", "svc-0.ns0", "svc-388.ns8 → svc-777.ns7", "50% fail")
	const overlaps = `(() => { const boxes = [...document.querySelectorAll("#graph .node rect")].map((box) => box.getBoundingClientRect());
		return boxes.filter((a) => a.height < 20 || boxes.some((b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length })()`
	if nodes, unreadable := page.count("#graph .node"), fromBrowser(page, chromedp.Evaluate[int](overlaps)); nodes > 80 || unreadable > 0 || page.count("#graph path.error") != 3 {
		t.Errorf("the graph has %d nodes, of which %d are too small or overlap, and %d failing edges", nodes, unreadable, page.count("#graph path.error"))
	}
	page.do(chromedp.SendKeys("#search", "svc-601."))
	page.expect("graph", "svc-300.ns0")
	page.do(chromedp.Click(`//*[@role="button"][*[text()="svc-300.ns0"]]`))
	page.expect("graph", "svc-149.ns9 → svc-300.ns0", "svc-300.ns0 → svc-602.ns2", "Show all")
}
