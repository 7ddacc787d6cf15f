package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/agent"
)

const noDNSCapture = "ISTIO_META_DNS_CAPTURE is ignored: the sidecar does not answer DNS queries"

// configureProxy passes on the mesh's defaultConfig, with the pod's annotations over it.
func (p *parts) configureProxy(mesh Mesh, pod *corev1.Pod) error {
	var config agent.ProxyConfig
	if defaults := mesh.Config().GetDefaultConfig(); defaults != nil {
		text, err := protojson.Marshal(defaults)
		if err == nil {
			_, err = config.Overlay(string(text))
		}
		if err != nil {
			config = agent.ProxyConfig{}
			p.warn("MeshConfig's defaultConfig is ignored: %v", err)
		}
	}
	ignored, err := config.Overlay(pod.Annotations[proxyConfigAnnotation])
	if err != nil {
		return fmt.Errorf("the annotation %s: %w", proxyConfigAnnotation, err)
	}
	for _, field := range ignored {
		p.warn("%s: pilotd does not act on %.60q", proxyConfigAnnotation, field)
	}
	stats := &config.ProxyStatsMatcher
	for name, patterns := range map[string]*[]string{"Prefixes": &stats.InclusionPrefixes, "Suffixes": &stats.InclusionSuffixes, "Regexps": &stats.InclusionRegexps} {
		key := annotationPrefix + "statsInclusion" + name
		*patterns = append(*patterns, strings.FieldsFunc(pod.Annotations[key], func(r rune) bool { return r == ',' })...)
	}
	if err := config.Check(); err != nil {
		return fmt.Errorf("the annotation %sstatsInclusionRegexps: %w", annotationPrefix, err)
	}
	if config.Concurrency == nil {
		// Value rounds up.
		config.Concurrency = new(int(min(p.container.Resources.Limits.Cpu().Value(), agent.MaxConcurrency)))
	}
	// Of two variables with one name the later wins, and that must be the template's.
	p.container.Env = append(environment(config.ProxyMetadata), p.container.Env...)
	if config.ProxyMetadata["ISTIO_META_DNS_CAPTURE"] == "true" {
		p.warn(noDNSCapture)
	}
	config.ProxyMetadata = nil
	setJSON(&p.container, agent.ProxyConfigEnv, config)
	return nil
}

// onDemandLabel, on a namespace, goes over the mesh's onDemandEnv. A pod's own goes over both.
const onDemandLabel, onDemandEnv = "pilotd.io/on-demand", "ISTIO_META_ON_DEMAND"

func (p *parts) chooseOnDemand(mesh Mesh, pod *corev1.Pod) error {
	isChoice := func(e corev1.EnvVar) bool { return e.Name == onDemandEnv }
	own, err := proxyMetadata(pod)
	if err != nil || mesh.LabelsOf == nil || slices.ContainsFunc(own, isChoice) {
		return err
	}
	labels, err := mesh.LabelsOf(pod.Namespace)
	switch value, given := labels[onDemandLabel]; {
	case err != nil:
		p.warn("the namespace cannot be read, so any label %s is ignored: %v", onDemandLabel, err)
	case value == "true" || value == "false":
		p.container.Env = append(slices.DeleteFunc(p.container.Env, isChoice), corev1.EnvVar{Name: onDemandEnv, Value: value})
	case given:
		p.warn("the namespace's label %s is ignored: it is %q; want true or false", onDemandLabel, value)
	}
	return nil
}

// readElsewhere are the annotations under sidecar.istio.io and its subdomains that other steps act on.
var readElsewhere = []string{
	optOutKey, StatusAnnotation, rewriteProbesAnnotation, annotationPrefix + "proxyImage",
	annotationPrefix + "proxyCPU", annotationPrefix + "proxyCPULimit", annotationPrefix + "proxyMemory", annotationPrefix + "proxyMemoryLimit",
	annotationPrefix + "statsInclusionPrefixes", annotationPrefix + "statsInclusionSuffixes", annotationPrefix + "statsInclusionRegexps",
	trafficPrefix + "includeInboundPorts", trafficPrefix + "excludeInboundPorts", trafficPrefix + "includeOutboundIPRanges", trafficPrefix + "excludeOutboundIPRanges",
	trafficPrefix + "includeOutboundPorts", trafficPrefix + "excludeOutboundPorts", trafficPrefix + "excludeInterfaces",
}

// applySidecarAnnotations acts on the annotations that change only the sidecar's container, and warns of those that do nothing.
func (p *parts) applySidecarAnnotations(_ Mesh, pod *corev1.Pod) error {
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if !strings.Contains("."+key, "."+annotationPrefix) || slices.Contains(readElsewhere, key) {
			continue
		}
		if err := p.applyAnnotation(key, pod.Annotations[key]); err != nil {
			return fmt.Errorf("the annotation %s: %w", key, err)
		}
	}
	return nil
}

func (p *parts) applyAnnotation(key, value string) (err error) {
	const readinessPrefix = "readiness.status." + annotationPrefix
	c := &p.container
	switch key {
	case annotationPrefix + "logLevel":
		c.Args, err = append(c.Args, "--proxyLogLevel="+value), agent.CheckEnvoyLogLevel(value)
	case annotationPrefix + "componentLogLevel":
		c.Args, err = append(c.Args, "--proxyComponentLogLevel="+value), agent.CheckEnvoyComponentLogLevel(value)
	case annotationPrefix + "agentLogLevel":
		var level slog.Level
		if level.UnmarshalText([]byte(strings.TrimPrefix(value, "default:"))) != nil {
			p.warn("%s is ignored: the agent has one level, which is debug, info, warn or error", key)
			break
		}
		c.Args = append(c.Args, "--logLevel="+level.String())
	case annotationPrefix + "interceptionMode":
		if value != "REDIRECT" {
			err = fmt.Errorf("pilotd has only REDIRECT, and not %.40q", value)
		}
	case annotationPrefix + "nativeSidecar":
		if value != "true" {
			p.warn("%s is ignored: the sidecar is always native", key)
		}
	case annotationPrefix + "userVolume":
		err = appendNamed(&p.volumes, value, func(v *corev1.Volume) *string { return &v.Name })
	case annotationPrefix + "userVolumeMount":
		err = appendNamed(&c.VolumeMounts, value, func(m *corev1.VolumeMount) *string { return &m.Name })
	case readinessPrefix + "initialDelaySeconds":
		c.ReadinessProbe.InitialDelaySeconds, err = parseCount(value)
	case readinessPrefix + "periodSeconds":
		c.ReadinessProbe.PeriodSeconds, err = parseCount(value)
	case readinessPrefix + "failureThreshold":
		c.ReadinessProbe.FailureThreshold, err = parseCount(value)
	default:
		p.warn("pilotd does not act on the annotation %.100s", key)
	}
	return err
}

// appendNamed reads a JSON object whose keys are the items' names, or a JSON list of items.
func appendNamed[T any](list *[]T, text string, name func(*T) *string) error {
	var items []T
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		err := json.Unmarshal([]byte(text), &items)
		*list = append(*list, items...)
		return err
	}
	var byName map[string]T
	if err := json.Unmarshal([]byte(text), &byName); err != nil {
		return fmt.Errorf("want a JSON object with a key for each name: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(byName)) {
		item := byName[key]
		*name(&item) = key
		*list = append(*list, item)
	}
	return nil
}

func parseCount(text string) (int32, error) {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	return int32(count), nil
}

// enabled reads an annotation that is true or false.
func enabled(pod *corev1.Pod, key string, fallback bool) (bool, error) {
	text, given := pod.Annotations[key]
	if !given {
		return fallback, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("the annotation %s is %.40q; want true or false", key, text)
	}
	return value, nil
}
