package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/kube"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
)

func isMeshGroup(group string) bool {
	// install.istio.io describes Istio's own installation.
	return strings.HasSuffix(group, ".istio.io") && group != "install.istio.io" || strings.HasPrefix(group, "gateway.networking.")
}

// listObjects goes through all that API discovery shows, so that what a server never reads is not passed over.
func (c *checker) listObjects(ctx context.Context) error {
	kinds, err := c.Client.Kinds(ctx, isMeshGroup)
	if err != nil {
		return fmt.Errorf("API discovery: %w", err)
	}
	for _, kind := range kinds {
		objects, err := kubeclient.ListCustom(ctx, c.Client, kind.Resource)
		if kubeclient.IsForbidden(err) {
			c.block(model.ObjectRef{Kind: kind.Name}, "", "you may not list "+kind.String(), "what they hold is not known")
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", kind.Resource, err)
		}
		for key, data := range objects {
			var object meshObject
			if err := json.Unmarshal(data, &object); err != nil {
				return fmt.Errorf("%s %s/%s: %w", kind.Name, key.Namespace, key.Name, err)
			}
			c.judgeObject(kind, model.ObjectRef{Kind: kind.Name, Namespace: key.Namespace, Name: key.Name, Cluster: c.cluster}, object)
		}
	}
	return nil
}

type meshObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		GatewayClassName string         `json:"gatewayClassName"`
		ExportTo         model.ExportTo `json:"exportTo"`
		WorkloadSelector *struct{}      `json:"workloadSelector"`
	} `json:"spec"`
}

func (c *checker) judgeObject(kind kubeclient.ServedKind, ref model.ObjectRef, object meshObject) {
	c.objects++
	if ref.Namespace == "" {
		return
	}
	c.namespace(ref.Namespace).Objects++
	c.noteExport(ref, object)
	revision, labelled := object.Metadata.Labels["istio.io/rev"]
	switch class := object.Spec.GatewayClassName; {
	case kind.Name == "WorkloadGroup":
		c.change(model.Finding{Severity: model.Warning, Object: ref, Cause: "pilotd registers VMs only with the chart's autoRegister=true", Effect: "without it, they get no WorkloadEntry"})
	case !slices.ContainsFunc(config.Kinds, func(k *config.Kind) bool { return k.Group == kind.Group && k.Plural == kind.Plural }):
		c.block(ref, "", fmt.Sprintf("pilotd does not read kind %q", kind.Name), "the object is ignored")
	case labelled && !config.IsForRevision(revision, c.revision):
		c.lost[ref.ID()] = true
		c.block(ref, model.ChildPath("metadata.labels", "istio.io/rev"), fmt.Sprintf("it is for revision %.63q, and --revision is %q", revision, c.revision), "the object is ignored")
	case strings.HasPrefix(class, "istio-") && class != "istio-remote":
		c.block(ref, "spec.gatewayClassName", fmt.Sprintf("the class %.63q belongs to ambient mode, which pilotd lacks", class), "nothing serves the Gateway")
	}
}

const ambientLabel = "istio.io/dataplane-mode"

func (c *checker) listNamespaces(ctx context.Context) error {
	all, err := kubeclient.List(ctx, c.Client, kubeclient.Resource{Version: "v1", Plural: "namespaces"}, func(n *corev1.Namespace) map[string]string { return n.Labels })
	for key, labels := range all {
		if labels["istio-injection"] == "enabled" || labels["istio.io/rev"] != "" {
			c.namespace(key.Name)
		}
		if labels[ambientLabel] == "ambient" {
			c.namespace(key.Name).block(blocker(model.ObjectRef{Kind: "Namespace", Name: key.Name}, model.ChildPath("metadata.labels", ambientLabel), noAmbient, "its pods would leave the mesh"))
		}
	}
	return err
}

const noAmbient = "pilotd has no ambient mode"

// podVerdict is what becomes of a pod's successor.
type podVerdict struct {
	sidecar, proxyless, needsPlaintext bool
	warnings                           []string
	fault                              string
}

const needsPlaintext = "grpc-simple needs pilotd's plaintext port, which only the chart's plaintext=true opens"

func (c *checker) judgePod(pod *corev1.Pod) podVerdict {
	if pod.Labels[ambientLabel] == "ambient" || pod.Annotations["ambient.istio.io/redirection"] == "enabled" {
		return podVerdict{fault: noAmbient}
	}
	dataplane := kube.DataplaneOf(pod)
	// Such a pod has no agent, and is a client of xDS all the same.
	simple := dataplane == model.NoDataplane && strings.Contains(pod.Annotations["inject.istio.io/templates"], "grpc-simple")
	v := podVerdict{sidecar: dataplane == model.Sidecar}
	v.proxyless = simple || !v.sidecar && dataplane != model.NoDataplane
	if simple || v.sidecar || dataplane == model.Proxyless {
		var fault error
		if v.warnings, fault = webhook.Rehearse(c.Mesh, pod); fault != nil {
			v.fault = fault.Error()
		}
	}
	v.needsPlaintext = simple
	return v
}

func (c *checker) listPods(ctx context.Context) error {
	pods, err := kubeclient.List(ctx, c.Client, kube.PodResource, c.judgePod)
	c.countPods(pods)
	return err
}

func (c *checker) countPods(pods map[kubeclient.Key]podVerdict) {
	// The first pod by name stands for all of a namespace that have the same fault.
	told := map[[2]string]bool{}
	for _, key := range sortedKeys(pods) {
		v, ref := pods[key], model.ObjectRef{Kind: "Pod", Namespace: key.Namespace, Name: key.Name, Cluster: c.cluster}
		isNew := func(cause string) bool {
			known := told[[2]string{key.Namespace, cause}]
			told[[2]string{key.Namespace, cause}] = true
			return !known && cause != ""
		}
		if v.sidecar {
			c.namespace(key.Namespace).Sidecars++
		} else if v.proxyless {
			c.namespace(key.Namespace).Proxyless++
			c.anyProxyless = true
		}
		if isNew(v.fault) {
			c.block(ref, "", v.fault, "pods like this one would not work")
		}
		if v.needsPlaintext && isNew(needsPlaintext) {
			c.change(model.Finding{Severity: model.Warning, Object: ref, Cause: needsPlaintext, Effect: "without it, pods like this one are refused"})
		}
		for _, warning := range v.warnings {
			if isNew(warning) {
				c.change(model.Finding{Severity: model.Warning, Object: ref, Cause: warning, Effect: "pods like this one start all the same"})
			}
		}
	}
}
