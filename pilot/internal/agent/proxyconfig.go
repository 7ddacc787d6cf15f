package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// ProxyConfigEnv holds a [ProxyConfig].
const ProxyConfigEnv = "PROXY_CONFIG"

// MaxConcurrency bounds the number of Envoy's workers.
const MaxConcurrency = 1024

const (
	defaultConcurrency   = 2
	defaultDrainDuration = 45 * time.Second
	// defaultTerminationDrain ends within Kubernetes' default grace period.
	defaultTerminationDrain = 25 * time.Second
)

// ProxyConfig holds the fields of Istio's ProxyConfig that a sidecar acts on.
type ProxyConfig struct {
	// Concurrency is the number of Envoy's workers. Zero means one for each core.
	Concurrency *int `json:"concurrency,omitempty"`
	// DrainDuration is how long connections outlive a change to their filter chain.
	DrainDuration *metav1.Duration `json:"drainDuration,omitempty"`
	// TerminationDrainDuration bounds the wait for connections to end at shutdown.
	TerminationDrainDuration *metav1.Duration  `json:"terminationDrainDuration,omitempty"`
	ProxyMetadata            map[string]string `json:"proxyMetadata,omitempty"`
	ProxyStatsMatcher        StatsMatcher      `json:"proxyStatsMatcher,omitzero"`
}

// StatsMatcher names the stats that Envoy keeps besides the default ones.
type StatsMatcher struct {
	InclusionPrefixes []string `json:"inclusionPrefixes,omitempty"`
	InclusionSuffixes []string `json:"inclusionSuffixes,omitempty"`
	InclusionRegexps  []string `json:"inclusionRegexps,omitempty"`
}

// Overlay sets the fields that a YAML or JSON text names, and returns the names of those that have no effect.
func (c *ProxyConfig) Overlay(text string) (ignored []string, err error) {
	var fields map[string]json.RawMessage
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal([]byte(text), c); err != nil {
		return nil, err
	}
	// A native sidecar always holds the application back.
	honoured := []string{"concurrency", "drainDuration", "terminationDrainDuration", "proxyMetadata", "proxyStatsMatcher", "holdApplicationUntilProxyStarts"}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool { return slices.Contains(honoured, name) }), c.Check()
}

// Check refuses what would keep Envoy from starting.
func (c *ProxyConfig) Check() error {
	switch {
	case c.concurrency() < 0 || c.concurrency() > MaxConcurrency:
		return fmt.Errorf("concurrency is %d; want 0 to %d", c.concurrency(), MaxConcurrency)
	case c.drainDuration() < time.Second:
		return fmt.Errorf("drainDuration is %s; want at least 1s", c.drainDuration())
	case c.terminationDrain() < 0:
		return errors.New("terminationDrainDuration must not be negative")
	}
	matcher := c.ProxyStatsMatcher
	if slices.Contains(slices.Concat(matcher.InclusionPrefixes, matcher.InclusionSuffixes, matcher.InclusionRegexps), "") {
		return errors.New("proxyStatsMatcher has an empty pattern")
	}
	for _, pattern := range matcher.InclusionRegexps {
		if _, err := regexp.Compile(pattern); err != nil {
			return fmt.Errorf("proxyStatsMatcher.inclusionRegexps: %w", err)
		}
	}
	return nil
}

func (c *ProxyConfig) concurrency() int {
	if c.Concurrency == nil {
		return defaultConcurrency
	}
	return *c.Concurrency
}

func (c *ProxyConfig) drainDuration() time.Duration {
	return durationOr(c.DrainDuration, defaultDrainDuration)
}

func (c *ProxyConfig) terminationDrain() time.Duration {
	return durationOr(c.TerminationDrainDuration, defaultTerminationDrain)
}

func durationOr(given *metav1.Duration, fallback time.Duration) time.Duration {
	if given == nil {
		return fallback
	}
	return given.Duration
}
