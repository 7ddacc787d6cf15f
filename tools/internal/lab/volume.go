package lab

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// namedUser returns the user that the spec gives a container, if any.
func (p *RunningPod) namedUser(c corev1.Container) *int64 {
	if own := c.SecurityContext; own != nil && own.RunAsUser != nil {
		return own.RunAsUser
	}
	return p.security().RunAsUser
}

func (p *RunningPod) security() corev1.PodSecurityContext {
	return ptr.Deref(p.Spec.SecurityContext, corev1.PodSecurityContext{})
}

// userOf returns the user that a container runs as. Both of the project's images name 65532.
func (p *RunningPod) userOf(c corev1.Container) int64 { return ptr.Deref(p.namedUser(c), 65532) }

// forbidsRoot reports whether runAsNonRoot holds for a container.
func (p *RunningPod) forbidsRoot(c corev1.Container) bool {
	if own := c.SecurityContext; own != nil && own.RunAsNonRoot != nil {
		return *own.RunAsNonRoot
	}
	return ptr.Deref(p.security().RunAsNonRoot, false)
}

// checkAccess fails the test if a container may not run as its user, or could not use what the
// kubelet or another user's init container left in a volume. With one user in the lab, the kernel cannot judge that.
func (p *RunningPod) checkAccess(c corev1.Container) {
	p.ns.t.Helper()
	if p.userOf(c) == 0 && p.forbidsRoot(c) {
		p.ns.t.Fatalf("container %s would run as root, which runAsNonRoot forbids", c.Name)
	}
	if hasUsers {
		return
	}
	for _, m := range c.VolumeMounts {
		content, projected := p.projections[m.Name]
		if projected && !content.ownedByPod && p.userOf(c) != 0 && p.setgid() == 0 && content.mode&0o004 == 0 {
			p.ns.t.Fatalf("container %s, as user %d, cannot read the volume %s, whose files are root's with the mode %s", c.Name, p.userOf(c), m.Name, content.mode)
		}
	}
	for _, writer := range p.Spec.InitContainers {
		for _, m := range writer.VolumeMounts {
			shared := slices.ContainsFunc(c.VolumeMounts, func(own corev1.VolumeMount) bool { return own.Name == m.Name })
			if !shared || m.ReadOnly || p.userOf(writer) == p.userOf(c) {
				continue
			}
			if err := usableByAnother(p.volumes[m.Name]); err != nil {
				p.ns.t.Fatalf("container %s, as user %d, is locked out of the volume %s: %v", c.Name, p.userOf(c), m.Name, err)
			}
		}
	}
}

// usableByAnother applies Linux's rules for a user who is not the owner of dir's files, but is in the pod's fsGroup.
func usableByAnother(dir string) error {
	folder, err := os.Stat(dir)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if entry.Type() == fs.ModeSymlink && folder.Mode()&fs.ModeSticky != 0 {
			return fmt.Errorf("%s is a link in a sticky folder, which fs.protected_symlinks lets only its owner follow", entry.Name())
		}
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		granted, needed := info.Mode(), fs.FileMode(0o4)
		if folder.Mode()&fs.ModeSetgid != 0 {
			granted >>= 3
		}
		if info.Mode().Type() == fs.ModeSocket {
			needed = 0o2
		}
		if granted&needed == 0 {
			return fmt.Errorf("%s has the mode %s", entry.Name(), info.Mode())
		}
	}
	return nil
}
