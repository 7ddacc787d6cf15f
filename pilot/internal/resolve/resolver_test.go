package resolve_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

type catalog []*model.DescribedService

func (c catalog) under(index *resolve.ConfigIndex) resolve.Snapshot {
	snapshot := resolve.Snapshot{Index: index}
	for _, service := range c {
		snapshot.Services = snapshot.Services.With(service.Host, append(slices.Clone(snapshot.Services.Of(service.Host)), service))
	}
	return snapshot
}

func (c catalog) HostConfig(host string) resolve.HostConfig { return c.in("").Host(host) }

func (c catalog) in(namespace string) resolve.Resolver {
	return resolve.Resolver{Catalog: c.under(indexOf(nil)), Client: clientIn(namespace), Lowering: gen.LoweringFor(true)}
}

func kubeService(name, namespace string, ports ...uint16) *model.DescribedService {
	service := &model.Service{ServiceKey: model.KubeServiceKey(name, namespace, "cluster.local"), Origin: model.ObjectRef{Kind: "Service"}}
	for _, port := range ports {
		service.Ports = append(service.Ports, model.Port{Number: port})
	}
	return &model.DescribedService{Service: service}
}

func alias(name, target string) *model.DescribedService {
	service := kubeService(name, "shop")
	service.Resolution, service.AliasFor = model.Alias, target
	return service
}

func serviceEntry(host, namespace string, created int64, exportTo ...string) *model.DescribedService {
	return &model.DescribedService{Service: &model.Service{
		ServiceKey: model.ServiceKey{Host: host, Namespace: namespace}, Origin: model.ObjectRef{Kind: "ServiceEntry", Namespace: namespace},
		Created: time.Unix(created, 0), Ports: []model.Port{{Number: 80}}, ExportTo: exportTo,
	}}
}

func TestDialTargets(t *testing.T) {
	const echo = "outbound|80||echo.shop.svc.cluster.local"
	mesh := catalog{
		kubeService("echo", "shop", 80), kubeService("pay", "bank", 80, 81),
		serviceEntry("echo", "evil", 0), serviceEntry("example.com", "bank", 0), serviceEntry("secret.example.com", "bank", 0, "."),
		alias("other", "echo.shop.svc.cluster.local"), alias("outside", "db.example.org"), alias("loop", "loop.shop.svc.cluster.local"),
	}
	for target, want := range map[string]string{
		"echo.shop.svc.cluster.local:80": echo, "echo.shop.svc.cluster.local.:80": echo,
		"echo.shop.svc:80": echo, "echo.shop:80": echo, "echo:80": echo, "Echo.Shop": echo, "echo": echo,
		"other:80": echo, "other": echo,
		"echo.:80":     "outbound|80||echo",
		"pay.bank:81":  "outbound|81||pay.bank.svc.cluster.local",
		"example.com":  "outbound|80||example.com",
		"outside:5432": "outbound|5432||outside.shop.svc.cluster.local",
		"pay.bank":     "", "pay:80": "", "echo:81": "", "echo:": "", "echo:080": "", "echo:99999": "", ":80": "", "": "",
		"outside": "", "loop:80": "", "secret.example.com:80": "", "[::1]:80": "",
	} {
		got := ""
		if listener, ok := mesh.in("shop").Resolve(xds.Listener, target).(resolve.Listener); ok {
			got = listener.Route.String()
		}
		if got != want {
			t.Errorf("%q goes to %q, want %q", target, got, want)
		}
	}
}

func TestWhoseDefinitionAClientGets(t *testing.T) {
	const kubeHost = "echo.shop.svc.cluster.local"
	mesh := catalog{
		serviceEntry(kubeHost, "evil", -1), kubeService("echo", "shop", 80),
		serviceEntry("api", "new", 3), serviceEntry("api", "old", 2), serviceEntry("api", "private", 1, ".", "friend"),
	}
	for _, c := range []struct{ host, client, want string }{
		{kubeHost, "evil", "shop"}, {kubeHost, "any", "shop"},
		{"api", "any", "old"}, {"api", "new", "new"}, {"api", "private", "private"}, {"api", "friend", "private"},
	} {
		if got := mesh.HostConfig(c.host).ServiceFor(clientIn(c.client)).Namespace; got != c.want {
			t.Errorf("%s from %s: got that of %s, want that of %s", c.host, c.client, got, c.want)
		}
	}
	for host, loser := range map[string]string{kubeHost: "evil", "api": "new"} {
		findings := mesh.HostConfig(host).Findings()
		if len(findings) != 1 || findings[0].Object.Namespace != loser || !strings.Contains(findings[0].Cause, "also defined") {
			t.Errorf("%s: findings %v, want one on %s", host, findings, loser)
		}
	}
}

func FuzzClusterName(f *testing.F) {
	for _, name := range []string{"outbound|80|v1|a", "outbound|80||a|b:1", "outbound|80||a|", "outbound|+80||a", "inbound|80||", "outbound|"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name, ok := xds.ParseClusterName(text); ok && name.String() != text {
			t.Errorf("%q is read as %q", text, name)
		}
	})
}

func clientIn(namespace string) *model.TrackedProxy {
	return (&model.Proxy{Proxyless: true, Namespace: namespace}).Track()
}

func indexOf(objects []*config.Object) *resolve.ConfigIndex {
	var rules []ir.Object
	for _, object := range objects {
		rules = append(rules, object.IR)
	}
	index, _ := resolve.NewConfigIndex(resolve.Settings{Domain: "cluster.local", Namespace: "istio-system"}).With(ir.EditsOf(rules...))
	return index
}
