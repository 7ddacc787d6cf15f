package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

// newEventCounter counts the events of all clusters under istiod's names and labels.
func newEventCounter(registry prometheus.Registerer) kubeclient.EventCounter {
	family := func(name, help string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"type", "event"})
	}
	registries := family("pilot_k8s_reg_events", "Changes to Kubernetes' own objects that pilotd has read.")
	configs := family("pilot_k8s_cfg_events", "Changes to Istio objects that pilotd has read from Kubernetes.")
	type series struct{ plural, event string }
	counters := map[series]prometheus.Counter{}
	add := func(family *prometheus.CounterVec, plural, label string) {
		for _, event := range []string{"add", "update", "delete"} {
			counters[series{plural, event}] = family.WithLabelValues(label, event)
		}
	}
	for plural, label := range map[string]string{"services": "Services", "endpointslices": "EndpointSlice", "pods": "Pods", "nodes": "Nodes"} {
		add(registries, plural, label)
	}
	for _, kind := range config.Kinds {
		if counters[series{kind.Plural, "add"}] == nil { // Both kinds of Gateway count as one.
			add(configs, kind.Plural, kind.Name)
		}
	}
	return func(plural, event string, count int) {
		if counter := counters[series{plural, event}]; counter != nil {
			counter.Add(float64(count))
		}
	}
}
