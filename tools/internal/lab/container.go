package lab

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// enterRoot takes the root folder, then MODE SOURCE TARGET for each mount, "--", and a command.
// The last chmod lets any user open /dev/stdout, as a container runtime does.
const enterRoot = `root=$1; shift
mount --bind "$root" "$root"
while [ "$1" != -- ]; do
	mount --rbind "$2" "$root$3"
	[ "$1" = rw ] || mount -o remount,bind,ro "$root$3"
	shift 3
done
shift
mount -o remount,bind,ro "$root"
chmod a+w /proc/self/fd/1
exec unshare --root="$root" "$@"`

// binDir holds an image's program, under the image's name.
const binDir = "/usr/local/bin"

func (p *RunningPod) container(name string) corev1.Container {
	all := slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
	i := slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == name })
	if i < 0 {
		p.ns.t.Fatalf("the pod %s has no container %s", p.Name, name)
	}
	return all[i]
}

func (p *RunningPod) start(c corev1.Container) {
	t := p.ns.t
	t.Helper()
	p.checkAccess(c)
	env := p.environment(c)
	command := slices.Concat(c.Command, c.Args)
	if len(c.Command) == 0 {
		command = slices.Insert(command, 0, path.Join(binDir, imageName(c)))
	}
	for i := range command {
		command[i] = expand(command[i], env)
	}
	proc := p.newProcess(c, env, command)
	proc.label = p.Name + "/" + c.Name
	proc.endWith(t)
	Must(t, proc.start())
	p.containers[c.Name] = proc
}

func imageName(c corev1.Container) string {
	name, _, _ := strings.Cut(path.Base(c.Image), ":")
	return name
}

// newProcess prepares a command to run in a container's image, with its mounts and as its user.
func (p *RunningPod) newProcess(c corev1.Container, env, command []string) *process {
	t, k := p.ns.t, p.kubelet
	t.Helper()
	image := imageName(c)
	if k.Images[image] == "" {
		t.Fatalf("the kubelet has no image %q", c.Image)
	}
	root := t.TempDir()
	Must(t, os.Chmod(root, 0o755))
	files := map[string]string{
		"etc/hosts": "127.0.0.1 localhost\n::1 localhost\n", "etc/resolv.conf": k.dns.resolvConf(p.Namespace), "image/" + image: "",
		// Every image has the public roots here. One certificate stands for them.
		"etc/ssl/certs/ca-certificates.crt": string(k.cluster.certPEM),
	}
	if automount := p.Spec.AutomountServiceAccountToken; automount == nil || *automount {
		const account = "var/run/secrets/kubernetes.io/serviceaccount/"
		files[account+"token"], files[account+"ca.crt"] = p.ns.Token(p.Spec.ServiceAccountName), string(k.cluster.certPEM)
	}
	args := []string{"--target", p.network.pid, "--net", "unshare", "--mount", "sh", "-ec", enterRoot, "sh", root}
	mount := func(mode, source, target string) {
		Must(t, os.MkdirAll(root+target, 0o755))
		args = append(args, mode, source, target)
	}
	if hasUsers {
		mount("rw", "/proc", "/proc")
		command = slices.Concat(p.switchUser(c), command)
	} else {
		Must(t, os.MkdirAll(root+"/proc/self", 0o755))
		Must(t, os.Symlink(command[0], root+"/proc/self/exe"))
		if limit := c.Resources.Limits.Memory(); !limit.IsZero() {
			// The lab may not make a cgroup, so these are the files of one.
			files["proc/self/mountinfo"] = "1 0 0:1 / /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n"
			files["proc/self/cgroup"], files["sys/fs/cgroup/memory.max"] = "0::/\n", fmt.Sprintln(limit.Value())
		}
	}
	writeFiles(t, root, files)
	for _, dir := range []string{"/bin", "/dev", "/lib", "/lib64", "/usr"} { // Unlike the image's, a test's program may be linked dynamically.
		if _, err := os.Stat(dir); err == nil {
			mount("rw", dir, dir)
		}
	}
	args = append(args, "rw", root+"/image", binDir, "rw", k.Images[image], path.Join(binDir, image))
	for _, m := range c.VolumeMounts {
		mount(map[bool]string{true: "ro", false: "rw"}[m.ReadOnly], p.volumes[m.Name], m.MountPath)
	}
	return &process{name: hostProgram(t, "nsenter"), args: slices.Concat(args, []string{"--"}, command), env: env, isInit: true}
}

// defaultCapabilities are containerd's.
var defaultCapabilities = []corev1.Capability{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

// switchUser returns the command that takes on a container's user, groups and capabilities, and runs what follows it.
func (p *RunningPod) switchUser(c corev1.Container) []string {
	own, shared := ptr.Deref(c.SecurityContext, corev1.SecurityContext{}), p.security()
	group := ptr.Deref(own.RunAsGroup, ptr.Deref(shared.RunAsGroup, 65532))
	command := []string{
		hostProgram(p.ns.t, "setpriv"), "--pdeathsig=keep", fmt.Sprint("--reuid=", p.userOf(c)), fmt.Sprint("--regid=", group),
		fmt.Sprint("--groups=", ptr.Deref(shared.FSGroup, group)),
	}
	if ptr.Deref(own.Privileged, false) {
		return command
	}
	changes, bounding := ptr.Deref(own.Capabilities, corev1.Capabilities{}), "--bounding-set=-all"
	kept := slices.DeleteFunc(slices.Clone(defaultCapabilities), func(name corev1.Capability) bool {
		return slices.Contains(changes.Drop, name) || slices.Contains(changes.Drop, "ALL")
	})
	for _, name := range slices.Concat(kept, changes.Add) {
		bounding += ",+" + strings.ToLower(string(name))
	}
	return append(command, bounding)
}

// Volume returns the folder behind one of the pod's volumes.
func (p *RunningPod) Volume(name string) string { return p.volumes[name] }

func writeFiles(t T, dir string, files map[string]string) {
	for name, content := range files {
		Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

// Exec runs a command with a container's files, environment and user, and returns all that it prints.
// An *exec.ExitError tells its exit code.
func (p *RunningPod) Exec(container string, command ...string) (string, error) {
	c := p.container(container)
	proc := p.newProcess(c, p.environment(c), command)
	err := proc.start()
	if err == nil {
		err = proc.stop(syscall.Signal(0))
	}
	checkLog(p.ns.t, command[0], proc.log.String())
	if err != nil {
		err = fmt.Errorf("%q in container %s of %s: %w\n%s", command, container, p.Name, err, proc.logTail())
	}
	return proc.log.String(), err
}

// Wait waits for a container to succeed, and returns its output.
func (p *RunningPod) Wait(container string) string {
	p.ns.t.Helper()
	if code := p.ExitCode(container); code != 0 {
		p.ns.t.Fatalf("container %s of %s exited with %d:\n%s", container, p.Name, code, p.containers[container].logTail())
	}
	return p.Log(container)
}

// ExitCode waits for a container to end. One that a signal ended, or that had to be killed, gives -1.
func (p *RunningPod) ExitCode(container string) int {
	proc := p.containers[container]
	_ = proc.stop(syscall.Signal(0)) // the state tells it
	return proc.cmd.ProcessState.ExitCode()
}

// Running reports whether a container has started and not ended.
func (p *RunningPod) Running(container string) bool {
	return p.containers[container] != nil && p.containers[container].running()
}

// Signal signals a container's first process, and does not wait.
func (p *RunningPod) Signal(container string, sig os.Signal) {
	_ = p.containers[container].cmd.Process.Signal(sig) // fails only once the process is gone
}

// Restart starts a container that has ended again, and waits until it passes its probes.
func (p *RunningPod) Restart(container string) error {
	if err := p.containers[container].start(); err != nil {
		return err
	}
	c := p.container(container)
	return p.awaitProbes(c, c.StartupProbe, c.ReadinessProbe)
}

// Log returns all that a container has printed.
func (p *RunningPod) Log(container string) string { return p.containers[container].log.String() }
