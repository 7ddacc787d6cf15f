package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// projection is what a kubelet writes into a volume. Root owns the files, and the pod's fsGroup is their group.
type projection struct {
	files    map[string]string
	mode     fs.FileMode
	inMemory bool
	// ownedByPod says that the files belong instead to the one user that all the containers name.
	ownedByPod bool
}

func (p *RunningPod) fillVolumes() {
	t := p.ns.t
	p.volumes, p.projections = map[string]string{}, map[string]projection{}
	for _, volume := range p.Spec.Volumes {
		dir, content := t.TempDir(), p.project(volume)
		// Every kind starts as an emptyDir. One in memory is a tmpfs, whose root is sticky.
		mode := fs.ModePerm | p.setgid()
		if content.inMemory {
			mode |= fs.ModeSticky
		}
		p.own(dir, 0)
		Must(t, os.Chmod(dir, mode))
		p.volumes[volume.Name] = dir
		p.publish(volume.Name, content)
	}
}

// RefreshConfigMaps brings the pod's ConfigMap volumes up to date, as a kubelet does within a minute.
func (p *RunningPod) RefreshConfigMaps() {
	for _, volume := range p.Spec.Volumes {
		if volume.ConfigMap != nil {
			p.publish(volume.Name, p.project(volume))
		}
	}
}

// own gives a file to a user and the pod's fsGroup, where the lab has users.
func (p *RunningPod) own(path string, uid int64) {
	if hasUsers {
		Must(p.ns.t, os.Chown(path, int(uid), int(ptr.Deref(p.security().FSGroup, 0))))
	}
}

// setgid is the bit that a kubelet adds to each folder of a pod with an fsGroup.
func (p *RunningPod) setgid() fs.FileMode {
	if p.security().FSGroup != nil {
		return fs.ModeSetgid
	}
	return 0
}

func (p *RunningPod) project(volume corev1.Volume) projection {
	t := p.ns.t
	switch {
	case volume.EmptyDir != nil:
		return projection{inMemory: volume.EmptyDir.Medium == corev1.StorageMediumMemory}
	case volume.ConfigMap != nil:
		var configMap corev1.ConfigMap
		Eventually(t, func() error { return p.ns.TryGet("ConfigMap", volume.ConfigMap.Name, &configMap) })
		return projection{files: chosen(configMap.Data, volume.ConfigMap.Items), mode: fs.FileMode(*volume.ConfigMap.DefaultMode)}
	case volume.Secret != nil:
		var secret corev1.Secret
		Eventually(t, func() error { return p.ns.TryGet("Secret", volume.Secret.SecretName, &secret) })
		files := map[string]string{}
		for name, data := range secret.Data {
			files[name] = string(data)
		}
		return projection{files: chosen(files, volume.Secret.Items), mode: fs.FileMode(*volume.Secret.DefaultMode), inMemory: true}
	case volume.DownwardAPI != nil:
		files := map[string]string{}
		for _, item := range volume.DownwardAPI.Items {
			files[item.Path] = p.field(item.FieldRef)
		}
		return projection{files: files, mode: fs.FileMode(*volume.DownwardAPI.DefaultMode), inMemory: true}
	case volume.Projected != nil:
		token := volume.Projected.Sources[0].ServiceAccountToken
		content := projection{
			files: map[string]string{token.Path: p.ns.Token(p.Spec.ServiceAccountName, token.Audience)},
			mode:  fs.FileMode(*volume.Projected.DefaultMode), inMemory: true, ownedByPod: p.namesOneUser(),
		}
		if content.ownedByPod || p.setgid() != 0 {
			content.mode = 0o600
		}
		return content
	}
	t.Fatalf("the kubelet does not know the type of the volume %s", volume.Name)
	return projection{}
}

// chosen returns the files that some items name, under their paths, or all if there are no items.
func chosen(files map[string]string, items []corev1.KeyToPath) map[string]string {
	if len(items) == 0 {
		return files
	}
	byPath := map[string]string{}
	for _, item := range items {
		byPath[item.Path] = files[item.Key]
	}
	return byPath
}

// namesOneUser reports whether the spec gives every container the same user. An image's own user does not count.
func (p *RunningPod) namesOneUser() bool {
	first := p.namedUser(p.Spec.Containers[0])
	return first != nil && !slices.ContainsFunc(slices.Concat(p.Spec.InitContainers, p.Spec.Containers), func(c corev1.Container) bool {
		user := p.namedUser(c)
		return user == nil || *user != *first
	})
}

// publish puts the files in a dated folder behind two links, as a kubelet does so that it can replace them all at once.
func (p *RunningPod) publish(volume string, content projection) {
	if content.files == nil {
		return
	}
	if p.setgid() != 0 {
		content.mode |= 0o440
	}
	p.projections[volume] = content
	var owner int64
	if content.ownedByPod {
		owner = p.userOf(p.Spec.Containers[0])
	}
	t, dir := p.ns.t, p.volumes[volume]
	dated := time.Now().Format("..2006_01_02_15_04_05.000000000")
	Must(t, os.Mkdir(filepath.Join(dir, dated), 0o755))
	writeFiles(t, filepath.Join(dir, dated), content.files)
	Must(t, os.Chmod(filepath.Join(dir, dated), 0o755|p.setgid()))
	for name := range content.files {
		p.own(filepath.Join(dir, dated, name), owner)
		Must(t, os.Chmod(filepath.Join(dir, dated, name), content.mode))
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(err, fs.ErrExist) {
			Must(t, err)
		}
	}
	Must(t, os.Symlink(dated, filepath.Join(dir, "..data_tmp")))
	Must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
}
