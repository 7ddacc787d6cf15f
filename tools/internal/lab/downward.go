package lab

import (
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func (p *RunningPod) environment(c corev1.Container) []string {
	host, port, _ := net.SplitHostPort(p.kubelet.APIAddr)
	env := []string{"HOSTNAME=" + p.Name, "KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}
	for _, variable := range c.Env {
		value := expand(variable.Value, env)
		if variable.ValueFrom != nil {
			value = p.field(variable.ValueFrom.FieldRef)
		}
		env = append(env, variable.Name+"="+value)
	}
	return env
}

// expand replaces each $(NAME) that env defines, and $$ by $.
func expand(text string, env []string) string {
	pairs := []string{"$$", "$"}
	for _, variable := range slices.Backward(env) {
		name, value, _ := strings.Cut(variable, "=")
		pairs = append(pairs, "$("+name+")", value)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// field is the downward API.
func (p *RunningPod) field(selector *corev1.ObjectFieldSelector) string {
	if selector == nil {
		p.ns.t.Fatalf("the kubelet knows no source of a value but fieldRef")
		return ""
	}
	var ips []string
	for _, ip := range p.IPs {
		ips = append(ips, ip.String())
	}
	fields := map[string]string{
		"metadata.name": p.Name, "metadata.namespace": p.Namespace, "metadata.uid": string(p.UID), "metadata.labels": "", "metadata.annotations": "",
		"spec.serviceAccountName": p.Spec.ServiceAccountName, "spec.nodeName": p.Spec.NodeName,
		"status.podIP": ips[0], "status.podIPs": strings.Join(ips, ","),
	}
	for path, pairs := range map[string]map[string]string{"metadata.labels": p.Labels, "metadata.annotations": p.Annotations} {
		for key, value := range pairs {
			fields[path] += fmt.Sprintf("%s=%q\n", key, value)
			fields[path+"['"+key+"']"] = value
		}
	}
	value, known := fields[selector.FieldPath]
	if !known && !strings.HasSuffix(selector.FieldPath, "']") {
		p.ns.t.Fatalf("the kubelet does not know the field %s", selector.FieldPath)
	}
	return value
}
