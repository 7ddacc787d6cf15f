package lab

import (
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// enterRoot takes the root folder, then MODE SOURCE TARGET for each mount, "--", and the program's arguments.
const enterRoot = `root=$1; shift
mount --bind "$root" "$root"
while [ "$1" != -- ]; do
	mount --rbind "$2" "$root$3"
	[ "$1" = rw ] || mount -o remount,bind,ro "$root$3"
	shift 3
done
shift
mount -o remount,bind,ro "$root"
exec unshare --root="$root" /program "$@"`

func (p *RunningPod) start(c corev1.Container) {
	t, k := p.ns.t, p.kubelet
	t.Helper()
	image, _, _ := strings.Cut(path.Base(c.Image), ":")
	if k.Images[image] == "" {
		t.Fatalf("the kubelet has no image %q", c.Image)
	}
	p.checkAccess(c)
	root := t.TempDir()
	files := map[string]string{"program": "", "etc/hosts": k.hostsFile()}
	if limit := c.Resources.Limits.Memory(); !limit.IsZero() {
		// The lab may not make a cgroup, so these are the files of one.
		files["proc/self/mountinfo"] = "1 0 0:1 / /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n"
		files["proc/self/cgroup"], files["sys/fs/cgroup/memory.max"] = "0::/\n", fmt.Sprintln(limit.Value())
	}
	if automount := p.Spec.AutomountServiceAccountToken; automount == nil || *automount {
		const account = "var/run/secrets/kubernetes.io/serviceaccount/"
		files[account+"token"], files[account+"ca.crt"] = p.ns.Token(p.Spec.ServiceAccountName), string(k.cluster.certPEM)
	}
	writeFiles(t, root, files)
	Must(t, os.MkdirAll(root+"/proc/self", 0o755))
	Must(t, os.Symlink("/program", root+"/proc/self/exe"))

	args := []string{"--target", p.network.pid, "--net", "unshare", "--mount", "sh", "-ec", enterRoot, "sh", root, "rw", k.Images[image], "/program"}
	mount := func(mode, source, target string) {
		Must(t, os.MkdirAll(root+target, 0o755))
		args = append(args, mode, source, target)
	}
	for _, dir := range []string{"/dev", "/lib", "/lib64", "/usr"} { // Unlike the image's, a test's program may be linked dynamically.
		if _, err := os.Stat(dir); err == nil {
			mount("rw", dir, dir)
		}
	}
	for _, m := range c.VolumeMounts {
		mount(map[bool]string{true: "ro", false: "rw"}[m.ReadOnly], p.volumes[m.Name], m.MountPath)
	}
	proc := &process{name: hostProgram(t, "nsenter"), args: slices.Concat(args, []string{"--"}, c.Args), env: p.environment(c)}
	proc.endWith(t)
	Must(t, proc.start())
	p.containers[c.Name] = proc
}

func (p *RunningPod) environment(c corev1.Container) []string {
	host, port, _ := net.SplitHostPort(p.kubelet.APIAddr)
	env := []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}
	for _, variable := range c.Env {
		if variable.ValueFrom != nil {
			variable.Value = p.field(variable.ValueFrom.FieldRef)
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

// field is the downward API.
func (p *RunningPod) field(selector *corev1.ObjectFieldSelector) string {
	var labels strings.Builder
	for key, value := range p.Labels {
		fmt.Fprintf(&labels, "%s=%q\n", key, value)
	}
	value, known := map[string]string{
		"metadata.name": p.Name, "metadata.namespace": p.Namespace, "metadata.labels": labels.String(),
		"spec.serviceAccountName": p.Spec.ServiceAccountName, "status.podIPs": p.IP.String(),
	}[selector.FieldPath]
	if !known {
		p.ns.t.Fatalf("the kubelet does not know the field %s", selector.FieldPath)
	}
	return value
}

// Volume returns the folder behind one of the pod's volumes.
func (p *RunningPod) Volume(name string) string { return p.volumes[name] }

func writeFiles(t T, dir string, files map[string]string) {
	for name, content := range files {
		Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

func (p *RunningPod) port(port intstr.IntOrString) int32 {
	for _, c := range p.Spec.Containers {
		for _, declared := range c.Ports {
			if port.Type == intstr.String && declared.Name == port.StrVal {
				return declared.ContainerPort
			}
		}
	}
	return port.IntVal
}

// probe waits until each of the probes that is not nil has passed.
func (p *RunningPod) probe(c corev1.Container, probes ...*corev1.Probe) {
	p.ns.t.Helper()
	for _, probe := range probes {
		if probe == nil {
			continue
		}
		Must(p.ns.t, p.containers[c.Name].await(func() error {
			if get := probe.HTTPGet; get != nil {
				return httpOK("http://" + p.Addr(p.port(get.Port)) + get.Path)
			}
			conn, err := net.Dial("tcp", p.Addr(p.port(probe.TCPSocket.Port)))
			if err == nil {
				conn.Close()
			}
			return err
		}))
	}
}

// Wait waits for a container to succeed, and returns its output.
func (p *RunningPod) Wait(container string) string {
	p.ns.t.Helper()
	proc := p.containers[container]
	if err := proc.stop(syscall.Signal(0)); err != nil {
		p.ns.t.Fatalf("container %s of %s: %v\n%s", container, p.Name, err, proc.logTail())
	}
	return proc.log.String()
}
