package webhook

import (
	"cmp"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/agent"
)

// canonicalLabels returns the labels that Istio gives a pod with an agent, by which policies may select it.
// security.istio.io/tlsMode is not among them: only a proxyless application knows whether it has xDS credentials.
func canonicalLabels(pod *corev1.Pod) map[string]string {
	own, workload := pod.Labels, workloadName(pod)
	workload = strings.TrimRight(workload[:min(len(workload), validation.LabelValueMaxLength)], "-.")
	if len(validation.IsValidLabelValue(workload)) > 0 {
		workload = "" // An owner's name can be any text, and a bad label would get the pod refused.
	}
	return map[string]string{
		agent.CanonicalNameLabel:     cmp.Or(own[agent.CanonicalNameLabel], own["app.kubernetes.io/name"], own["app"], workload),
		agent.CanonicalRevisionLabel: cmp.Or(own[agent.CanonicalRevisionLabel], own["app.kubernetes.io/version"], own["version"], "latest"),
	}
}

// scheduledAt is what a CronJob adds to the name of each Job.
var scheduledAt = regexp.MustCompile(`-[0-9]{8,10}$`)

// workloadName guesses, as Istio does, the name of the object that a user made to get this pod.
func workloadName(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.GenerateName == "" {
		return pod.Name
	}
	switch owner.Kind {
	case "ReplicaSet":
		for _, label := range []string{"pod-template-hash", "rollouts-pod-template-hash"} {
			if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[label]); hashed {
				return name
			}
		}
	case "ReplicationController":
		return cmp.Or(pod.Labels["deploymentconfig"], owner.Name)
	case "Job":
		return scheduledAt.ReplaceAllString(owner.Name, "")
	}
	return owner.Name
}
