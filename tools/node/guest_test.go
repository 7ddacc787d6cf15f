//go:build node && linux

package node

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// The files in guest/ name these addresses too.
const (
	labIP   = "10.250.0.1"
	guestIP = "10.250.0.2"
	pods    = "10.244.0.0/24"
)

// built returns the path of a file that "make test-node" provides.
func built(t *testing.T, name string) string {
	t.Helper()
	path := lab.InModule("out/" + name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf(`%v; run this test with "make test-node"`, err)
	}
	return path
}

// run fails the test if a program does.
func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %s: %v\n%s", filepath.Base(program), strings.Join(args, " "), err, out)
	}
}

// linkGuest makes the guest's only link, in the lab's namespace.
func linkGuest(t *testing.T) {
	t.Helper()
	tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	if err != nil {
		t.Fatalf("the guest's link is a tap, so your user must be able to open the device: %v", err)
	}
	tun.Close()
	for _, command := range []string{
		"tuntap add guest mode tap", "address add " + labIP + "/24 dev guest", "link set guest up", "route add " + pods + " via " + guestIP,
	} {
		run(t, lab.FindTool(t, "ip"), strings.Fields(command)...)
	}
}

// bootGuest starts a node that joins the kubeconfig's cluster. The context ends when the guest does.
func bootGuest(t *testing.T, kubeconfig string) context.Context {
	t.Helper()
	host, disk, console := built(t, "node/host"), filepath.Join(t.TempDir(), "disk"), lab.InModule("out/node/console.log")
	// The unpacked programs need the libraries beside them, which no other program should see.
	onHost := func(program string, args ...string) []string {
		return append([]string{"LD_LIBRARY_PATH=" + host + "/usr/lib/x86_64-linux-gnu", filepath.Join(host, program)}, args...)
	}

	// The lab's user is root in its namespace, and so root owns the disk's files.
	root := t.TempDir()
	run(t, "cp", "-R", "--preserve=mode", built(t, "node/guest")+"/.", lab.InModule("tools/node/guest")+"/.",
		built(t, "dist/pilotd-image.tar"), built(t, "dist/smoke-image.tar"), built(t, "node/pause-image.tar"), built(t, "node/modes-image.tar"), root)
	writeEnvoyImage(t, root+"/envoy-image.tar")
	run(t, "cp", kubeconfig, root+"/etc/kubernetes/kubeconfig")
	run(t, "env", onHost("sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, disk, "4G")...)

	running, stop := context.WithCancel(context.Background()) // t's own would end before the cleanups that ask the guest
	qemu := exec.CommandContext(running, "env", onHost("bin/qemu-system-x86_64",
		"-L", host+"/usr/share/qemu", "-L", host+"/usr/share/seabios", "-nodefaults", "-display", "none", "-no-reboot",
		"-accel", "tcg", "-cpu", "qemu64", "-smp", "1", "-m", "3G", "-serial", "file:"+console,
		"-kernel", built(t, "node/guest/vmlinuz"), "-append", "root=/dev/nvme0n1 rootwait rw init=/init.sh console=ttyS0 quiet panic=-1 mitigations=off",
		"-drive", "id=disk,if=none,format=raw,cache=unsafe,file="+disk, "-device", "nvme,drive=disk,serial=disk",
		"-netdev", "tap,id=lab,ifname=guest,script=no,downscript=no", "-device", "virtio-net-pci,netdev=lab,romfile=")...)
	t.Logf("the guest's console is in %s", console)
	qemu.Stderr, qemu.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	alive, end := context.WithCancelCause(context.Background())
	go func() {
		runtime.LockOSThread() // The kernel kills QEMU when this thread ends, even if the test crashes.
		end(errors.Join(errors.New("the guest has stopped"), qemu.Run()))
	}()
	t.Cleanup(func() {
		stop()
		<-alive.Done()
	})
	return alive
}
