package cache

import (
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestAProvedClientTakesLabelsOnlyFromAPodOfItsAccount(t *testing.T) {
	e := newEngine()
	claimed := model.Proxy{Cluster: local.Cluster, Namespace: "shop", Workload: model.Workload{Name: "pod", ServiceAccount: "web"}}
	s := e.start(&session{claimed: claimed, stream: &recorder{}, authenticated: true})
	labels := model.NewLabels(map[string]string{"role": "admin"})
	for _, account := range []string{"db", "web"} {
		e.options.Pods.UpdatePods(model.PodUpdate{Cluster: local.Cluster, Pods: map[model.PodKey]*model.Pod{
			{Namespace: "shop", Name: "pod"}: {Workload: &model.Workload{Name: "pod", ServiceAccount: account, Labels: labels}},
		}})
		if taken := s.client.Labels == labels; taken != (account == "web") {
			t.Errorf("labels taken from a pod that runs as %s: %v", account, taken)
		}
	}
}
