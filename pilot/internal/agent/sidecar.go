package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A sidecar's ports, which are Istio's.
const (
	AdminPort        = 15000
	OutboundPort     = 15001
	InboundPort      = 15006
	StatusPort       = 15020
	ReadinessPort    = 15021
	EnvoyMetricsPort = 15090
)

// DefaultEnvoyBootstrapFile is where Istio's agent writes Envoy's bootstrap.
const DefaultEnvoyBootstrapFile = "/etc/istio/proxy/envoy-rev.json"

// Sidecar says how to run Envoy, and what to ask of the application.
type Sidecar struct {
	// Envoy is the path of the program. It is empty if the workload has no sidecar.
	Envoy                       string
	LogLevel, ComponentLogLevel string
	// Gateway has Envoy serve Gateways, and not a workload.
	Gateway bool

	config ProxyConfig
	// metrics is nil if the application has none.
	metrics *AppMetrics
}

// Complete reads the environment that the sidecar template sets.
func (s *Sidecar) Complete(getenv func(string) string) error {
	if err := CheckEnvoyLogLevel(s.LogLevel); err != nil {
		return fmt.Errorf("--proxyLogLevel: %w", err)
	}
	if err := CheckEnvoyComponentLogLevel(s.ComponentLogLevel); err != nil {
		return fmt.Errorf("--proxyComponentLogLevel: %w", err)
	}
	if _, err := s.config.Overlay(getenv(ProxyConfigEnv)); err != nil {
		return fmt.Errorf("$%s: %w", ProxyConfigEnv, err)
	}
	err := json.Unmarshal([]byte(cmp.Or(getenv(AppMetricsEnv), "null")), &s.metrics)
	if err == nil && s.metrics != nil {
		err = s.metrics.Check()
	}
	if err != nil {
		return fmt.Errorf("$%s: %w", AppMetricsEnv, err)
	}
	return nil
}

// CheckEnvoyLogLevel refuses a level that Envoy does not have.
func CheckEnvoyLogLevel(level string) error {
	levels := []string{"trace", "debug", "info", "warning", "warn", "error", "critical", "off"}
	if !slices.Contains(levels, level) {
		return fmt.Errorf("%.40q is not one of %s", level, strings.Join(levels, ", "))
	}
	return nil
}

var envoyComponent = regexp.MustCompile(`^[a-z0-9_]+$`)

// CheckEnvoyComponentLogLevel checks a list of COMPONENT:LEVEL. Only Envoy knows which components it has.
func CheckEnvoyComponentLogLevel(list string) error {
	if list == "" {
		return nil
	}
	for item := range strings.SplitSeq(list, ",") {
		component, level, _ := strings.Cut(item, ":")
		if !envoyComponent.MatchString(component) || level == "" {
			return fmt.Errorf("%.40q is not COMPONENT:LEVEL, such as rbac:debug", item)
		}
		if err := CheckEnvoyLogLevel(level); err != nil {
			return err
		}
	}
	return nil
}

// CheckAppPort refuses a port that cannot be the application's. Through the agent, the sidecar's own would be open to all.
func CheckAppPort(port int) error {
	switch port {
	case AdminPort, OutboundPort, InboundPort, StatusPort, ReadinessPort, EnvoyMetricsPort:
		return fmt.Errorf("port %d is the sidecar's own", port)
	}
	if port < 1 || port > 65535 {
		return errors.New("want a port from 1 to 65535")
	}
	return nil
}
