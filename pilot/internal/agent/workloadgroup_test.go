package agent

import (
	"net/netip"
	"testing"

	networking "istio.io/api/networking/v1alpha3"
)

func TestIstiosEnvironmentNamesAGroupOnlyWhereThatCanWork(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Options)
		want string
	}{
		"on the secure port": {func(*Options) {}, "ledger"},
		"beside the flag":    {func(o *Options) { o.Workload.Group = "other" }, "other"},
		"in plaintext":       {func(o *Options) { o.Security.Plaintext = true }, ""},
		"beside etcd":        {func(o *Options) { o.Registration.Services = []string{"ledger:80"} }, ""},
		"without an address": {func(o *Options) { o.Workload.IPs = nil }, ""},
	} {
		var options Options
		options.Workload.IPs = []netip.Addr{netip.MustParseAddr("192.0.2.1")}
		if err := options.Workload.Complete([]string{"ISTIO_META_AUTO_REGISTER_GROUP=ledger"}, ""); err != nil {
			t.Fatal(err)
		}
		if c.edit(&options); groupOf(options) != c.want || len(options.Workload.Metadata) > 0 {
			t.Errorf("%s: the group is %q, want %q; the application's metadata is %s", name, groupOf(options), c.want, options.Workload.Metadata)
		}
	}
}

func TestGroupsCommandIsNotRun(t *testing.T) {
	spec := &networking.ReadinessProbe{HealthCheckMethod: &networking.ReadinessProbe_Exec{Exec: &networking.ExecHealthCheckConfig{Command: []string{"true"}}}}
	if checkOf(spec)(t.Context()) == nil {
		t.Error("the probe passes")
	}
}
