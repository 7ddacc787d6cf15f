//go:build node && linux

package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// listing is a Job that prints the modes in one volume of each kind that the stand-in knows.
const listing = `{apiVersion: v1, kind: ConfigMap, metadata: {name: files, namespace: default}, data: {key: value}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: default}, spec: {backoffLimit: 0, template: {spec: {
	restartPolicy: Never, securityContext: {%s},
	volumes: [
		{name: disk, emptyDir: {}},
		{name: memory, emptyDir: {medium: Memory}},
		{name: config, configMap: {name: files}},
		{name: narrow, configMap: {name: files, defaultMode: 0404}},
		{name: downward, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}},
		{name: token, projected: {sources: [{serviceAccountToken: {path: token, audience: a}}]}}],
	containers: [{name: app, image: "modes:node", args: [/v], volumeMounts: [
		{name: disk, mountPath: /v/disk}, {name: memory, mountPath: /v/memory}, {name: config, mountPath: /v/config},
		{name: narrow, mountPath: /v/narrow}, {name: downward, mountPath: /v/downward}, {name: token, mountPath: /v/token}]}]}}}}`

// compareVolumes runs the same Jobs on the real kubelet and on the lab's stand-in.
func compareVolumes(t *testing.T, c *cluster) {
	standIn := lab.InstallChart(t, "--set=crds.install=false")
	standIn.Images["modes"] = lab.Build(t, "./tools/node/modes")
	ns := standIn.System.Cluster.Namespace(t, "default")
	for name, security := range map[string]string{"plain": "", "user": "runAsUser: 1000", "group": "fsGroup: 2000"} {
		manifest := fmt.Sprintf(listing, name, security)
		c.apply(t, manifest)
		ns.Apply(manifest)
		got, want := standIn.RunWorkload(ns, "Job", name).Wait("app"), c.jobOutput(t, "default", name)
		if got != want || !strings.Contains(want, "/v/token/token") {
			t.Errorf("with {%s}, the stand-in made:\n%s\nand the kubelet:\n%s", security, got, want)
		}
	}
}
