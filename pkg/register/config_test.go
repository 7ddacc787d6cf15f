package register

import (
	"strings"
	"testing"
	"time"
)

func TestValidate(t *testing.T) {
	check := func(want string, change func(*Config)) {
		t.Helper()
		config := Config{Namespace: "shop", Service: "echo", Port: 7070, Address: "10.0.0.1:9000"}
		change(&config)
		if err := config.Validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
	check(`namespace ""`, func(c *Config) { c.Namespace = "" })
	check(`namespace "a/b"`, func(c *Config) { c.Namespace = "a/b" })
	check(`service "a/b"`, func(c *Config) { c.Service = "a/b" })
	check(`service "echo.shop"`, func(c *Config) { c.Service = "echo.shop" })
	check("service port 0", func(c *Config) { c.Port = 0 })
	check("service port 65536", func(c *Config) { c.Port = 65536 })
	check("slash", func(c *Config) { c.ID = "a/b" })
	check("unprintable", func(c *Config) { c.ID = "a\n" })
	check("locality", func(c *Config) { c.Locality = "a/b/c/d" })
	check("empty key", func(c *Config) { c.Labels = map[string]string{"": "x"} })
	check("TTL 10ns", func(c *Config) { c.TTL = 10 })
	check("TTL -1s", func(c *Config) { c.TTL = -time.Second })
	for address, want := range map[string]string{
		"[fd00::1]:80":        "",
		"localhost:80":        "",
		"vm-1.example.com:80": "not an IP",
		"255.255.255.255:80":  "broadcast",
		"":                    "want IP:PORT",
		"fd00::1:80":          "want IP:PORT",
		"http://a:80":         "want IP:PORT",
		"10.0.0.1:0":          "the port",
		"10.0.0.1:http":       "the port",
		":80":                 "wildcard",
		"0.0.0.0:80":          "wildcard",
		"[::]:80":             "wildcard",
		"[::ffff:0.0.0.0]:80": "wildcard",
		"[fe80::1%eth0]:80":   "zone",
		"[fe80::1]:80":        "link-local",
		"224.0.0.1:80":        "multicast",
		"10.0.0.256:80":       "not an IP",
		"a/b:80":              "not an IP",
	} {
		check(want, func(c *Config) { c.Address = address })
	}
}

func TestStartNeedsAClient(t *testing.T) {
	if _, err := Start(nil, Config{}); err == nil || !strings.Contains(err.Error(), "client is nil") {
		t.Errorf("got %v", err)
	}
}
