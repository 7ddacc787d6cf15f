package ca

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

// Stage is how far a store has come from its old CA to a new one. Workloads at neighbouring stages can call each other.
type Stage int

// The stages, in order.
const (
	OldAlone Stage = iota
	TrustBoth
	SignWithNew
	DropOld
)

func (s Stage) String() string {
	return [...]string{"trust only the old root", "trust both roots, and sign with the old", "trust both roots, and sign with the new", "trust only the new root"}[s]
}

// Rotation takes stores through the stages together. All of its state is in them, so another can take over at any point.
type Rotation struct{ members []*member }

type member struct {
	Store
	// location holds stored, and target is where the next stage goes.
	location, target  Location
	stored, old, next keyCertBundle
	signer            *Signer
	stage             Stage
}

// OpenRotation reads the stores, and writes nothing.
func OpenRotation(ctx context.Context, stores []Store) (*Rotation, error) {
	r := &Rotation{}
	for _, store := range stores {
		m, err := openMember(ctx, store)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.location.name, err)
		}
		r.members = append(r.members, m)
	}
	// A store without a standby has not begun, or has finished.
	for _, m := range r.members {
		if m.stage == OldAlone && slices.ContainsFunc(r.members, func(other *member) bool {
			return other.next != nil && !RootSetOf(other.next[istioLayout.roots]).Excludes(RootSetOf(certificatePEM(m.signer.root.Raw)))
		}) {
			m.stage = DropOld
		}
	}
	return r, nil
}

func openMember(ctx context.Context, store Store) (m *member, err error) {
	m = &member{Store: store, location: Location{name: "folder " + store.Dir}}
	if store.Dir != "" {
		if err := replaceDir(store.Dir, nil, nil); err != nil {
			return m, err
		}
	}
	if m.stored, m.location, err = store.read(ctx); err != nil {
		return m, err
	}
	if m.signer, err = m.stored.signer(); err != nil {
		return m, err
	}
	if len(m.stored[istioLayout.key]) == 0 || m.location.secret == "" && store.Dir == "" {
		return m, errors.New("something else keeps this CA, so change its roots there")
	}
	m.target, m.old = m.location, m.stored.part("")
	switch m.stored.standbyRole() {
	case roleNext:
		m.stage, m.next = TrustBoth, m.stored.part(standbyPrefix)
	case rolePrevious:
		m.stage, m.old, m.next = SignWithNew, m.stored.part(standbyPrefix), m.old
	}
	return m, nil
}

// Stages returns the least and the furthest among the stores.
func (r *Rotation) Stages() (least, furthest Stage) {
	least = DropOld
	for _, m := range r.members {
		least, furthest = min(least, m.stage), max(furthest, m.stage)
	}
	return least, furthest
}

// Choose gives a new CA to each store that has none yet. folders holds one for all stores or one for each.
// Without any, they share a new self-signed root.
func (r *Rotation) Choose(folders []string) error {
	if len(folders) > 1 && len(folders) != len(r.members) {
		return fmt.Errorf("there are %d new CAs for %d clusters; give one, or one for each", len(folders), len(r.members))
	}
	for i, m := range r.members {
		var err error
		switch {
		case m.stage == DropOld:
		case len(folders) > 0:
			err = m.take(folders[i%len(folders)])
		case m.next == nil:
			m.next, err = r.sharedRoot(m)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", m.location.name, err)
		}
	}
	return r.checkCommonTrust()
}

// checkCommonTrust is needed because each cluster's workloads would catch up with their own CA, and still not trust the others'.
func (r *Rotation) checkCommonTrust() error {
	signers := make([]*Signer, len(r.members))
	for i, m := range r.members {
		if signers[i] = m.signer; m.stage == DropOld {
			continue
		}
		var err error
		if signers[i], err = m.next.signer(); err != nil {
			return fmt.Errorf("%s: its new CA: %w", m.location.name, err)
		}
	}
	for _, signer := range signers {
		if slices.ContainsFunc(signers, func(other *Signer) bool { return !other.trustsKeyOf(signer.root) }) {
			return fmt.Errorf("not every new CA trusts the root %q; give them one root, or put all in each root-cert.pem", signer.root.Subject.String())
		}
	}
	return nil
}

func (r *Rotation) sharedRoot(m *member) (keyCertBundle, error) {
	domain := m.signer.MadeFor()
	if i := slices.IndexFunc(r.members, func(other *member) bool { return other.next != nil }); i >= 0 && domain != "" {
		if next, err := r.members[i].next.signer(); err == nil && next.MadeFor() != "" {
			return r.members[i].next, nil
		}
	} else if domain != "" {
		return newRoot(domain)
	}
	return nil, errors.New("this CA, or the one that replaces it elsewhere, is your own; give its successor with --newCA")
}

func (m *member) take(folder string) error {
	files, err := readDir(folder)
	var next *Signer
	if err == nil {
		next, err = files.signer()
	}
	switch {
	case err != nil:
		return fmt.Errorf("the new CA in %s: %w", folder, err)
	case m.next != nil && slices.Equal(RootSetOf(m.next[istioLayout.cert]), RootSetOf(certificatePEM(next.cert.Raw))):
		return nil
	case m.next != nil:
		return fmt.Errorf("it is on its way to another CA than the one in %s; finish that, or undo it", folder)
	case KeyID(next.root) == KeyID(m.signer.root):
		return fmt.Errorf("the CA in %s is under the same root, so it needs no stages; put it in the old one's place", folder)
	case next.trustsKeyOf(m.signer.root):
		return fmt.Errorf("the roots in %s include the old one, which would then never be dropped", folder)
	}
	m.next = keyCertBundle{istioLayout.cert: certificatePEM(next.cert.Raw), istioLayout.key: files[files.layout().key], istioLayout.roots: next.rootsPEM}
	for _, cert := range append(slices.Clone(next.intermediates), next.root) {
		m.next[istioLayout.chain] = append(m.next[istioLayout.chain], certificatePEM(cert.Raw)...)
	}
	if m.location.secret != "" {
		m.target = m.secretLocation(pluggedSecret) // The others can hold only a self-signed root.
	}
	return nil
}

// Advance brings the stores that are behind a stage up to it.
func (r *Rotation) Advance(ctx context.Context, to Stage) error {
	return r.move(ctx, to, func(at Stage) bool { return at < to })
}

// Retreat takes the stores that are past a stage back to it. None may have reached DropOld.
func (r *Rotation) Retreat(ctx context.Context, to Stage) error {
	return r.move(ctx, to, func(at Stage) bool { return at > to })
}

func (r *Rotation) move(ctx context.Context, to Stage, moves func(Stage) bool) error {
	for _, m := range r.members {
		if !moves(m.stage) {
			continue
		}
		content := [...]keyCertBundle{m.old.with(nil, ""), m.old.with(m.next, roleNext), m.next.with(m.old, rolePrevious), m.next.with(nil, "")}[to]
		signer, err := content.signer()
		if err == nil {
			err = m.write(ctx, to, content)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", m.target.name, err)
		}
		m.location, m.stored, m.signer, m.stage = m.target, content, signer, to
	}
	return nil
}

func (m *member) write(ctx context.Context, stage Stage, content keyCertBundle) error {
	if m.target != m.location {
		return m.createSecret(ctx, m.target.secret, content)
	}
	if m.location.secret == pluggedSecret && (stage == OldAlone || stage == DropOld) {
		if done, err := m.settleShadowed(ctx, stage); done || err != nil {
			return err
		}
	}
	return m.replace(ctx, m.location, m.stored, content)
}

// settleShadowed sees to a self-signed secret that still has the old CA behind the plugged one. If the old root is dropped,
// that must go too, or deleting the plugged secret would bring it back. If the rotation is undone, it serves again, and so renews itself.
func (m *member) settleShadowed(ctx context.Context, stage Stage) (done bool, err error) {
	for _, name := range []string{selfSignedSecret, separateSecret} {
		var shadowed, plugged corev1.Secret
		switch err := m.Cluster.Get(ctx, m.secrets(), name, &shadowed); {
		case kubeclient.IsNotFound(err):
		case err != nil:
			return false, err
		case !bytes.Equal(shadowed.Data[istioLayout.cert], m.old[istioLayout.cert]):
		case stage == DropOld:
			return false, m.Cluster.DeleteUnchanged(ctx, m.secrets(), &shadowed)
		default:
			if err := m.Cluster.Get(ctx, m.secrets(), pluggedSecret, &plugged); err != nil || plugged.Type != secretType || !m.stored.isLike(plugged.Data) {
				return false, err
			}
			return true, m.Cluster.DeleteUnchanged(ctx, m.secrets(), &plugged)
		}
	}
	return false, nil
}

// States returns the Signer.State that a replica of each store must come to.
func (r *Rotation) States() (states []string) {
	for _, m := range r.members {
		states = append(states, m.signer.State())
	}
	return states
}
