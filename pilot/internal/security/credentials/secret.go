package credentials

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/material"
)

const (
	// linger keeps a last good version for a gateway that restarts.
	linger = 10 * time.Minute
	// maxRootObjects is the Gateway API's limit.
	maxRootObjects = 16
)

// secretName is an SDS name as one namespace means it.
type secretName struct {
	written, key string
	// objects is empty if the name is not valid.
	objects []model.ObjectID
	// roots are those of all the objects or, with firstRoots, of the first that has any.
	roots, firstRoots bool
}

func parseName(written, namespace string) secretName {
	name := secretName{written: written, key: written}
	if own, isIstios := strings.CutPrefix(written, ir.SecretScheme); isIstios {
		name.key, name.objects = namespace+"/"+written, []model.ObjectID{{Kind: "Secret", Namespace: namespace, Name: own}}
		if base, isRoots := strings.CutSuffix(own, ir.RootsSuffix); isRoots {
			name.objects = append(name.objects, model.ObjectID{Kind: "Secret", Namespace: namespace, Name: base})
			name.roots, name.firstRoots = true, true
		}
	} else if path, ok := strings.CutPrefix(written, ir.GatewaySecretScheme); ok {
		if strings.Count(path, "/") == 1 {
			path = "Secret/" + path
		} else {
			path, name.roots = strings.TrimPrefix(path, "roots/"), true
		}
		for _, object := range strings.SplitN(path, ",", maxRootObjects) {
			parts := append(strings.SplitN(object, "/", 3), "", "")
			name.objects = append(name.objects, model.ObjectID{Kind: parts[0], Namespace: parts[1], Name: parts[2]})
		}
	}
	invalid := func(id model.ObjectID) bool {
		return id.Kind != "Secret" && id.Kind != "ConfigMap" || len(validation.IsDNS1123Label(id.Namespace))+len(validation.IsDNS1123Subdomain(id.Name)) > 0
	}
	if slices.ContainsFunc(name.objects, invalid) {
		name.objects = nil
	}
	return name
}

// reviewed returns the Secret of its own namespace that an account must be able to get. It is empty for a name that only a grant opens.
// Roots are no secret, so those of NAME-cacert go with NAME.
func (n secretName) reviewed() string {
	if len(n.objects) == 0 || !strings.HasPrefix(n.written, ir.SecretScheme) {
		return ""
	}
	return n.objects[len(n.objects)-1].Name
}

// secret is one name's last good version. The Store's mutex guards it.
type secret struct {
	secretName
	good    *model.Secret
	pending bool
	// users counts the followers and the grants.
	users     int
	followers map[*follower]bool
	stops     []func()
	expiry    *time.Timer
}

func (s *Store) acquire(name secretName) *secret {
	held := s.secrets[name.key]
	if held == nil {
		held = &secret{secretName: name, followers: map[*follower]bool{}}
		s.secrets[name.key] = held
		for _, id := range name.objects {
			held.stops = append(held.stops, s.Referents.Follow(id, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.refresh(held)
			}))
		}
	}
	held.users++
	if held.users == 1 {
		if held.expiry != nil {
			held.expiry.Stop()
		}
		s.refresh(held)
	}
	return held
}

func (s *Store) release(held *secret) {
	held.users--
	if held.users > 0 {
		return
	}
	s.Findings.Set("credentials/secret/" + held.key)
	if held.good == nil {
		s.forget(held)
		return
	}
	held.expiry = time.AfterFunc(linger, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if held.users == 0 && s.secrets[held.key] == held {
			s.forget(held)
		}
	})
}

func (s *Store) forget(held *secret) {
	delete(s.secrets, held.key)
	for _, stop := range held.stops {
		stop()
	}
}

var (
	errMissing = errors.New("it does not exist")
	errPending = errors.New("it has not been read yet")
)

func (s *Store) refresh(held *secret) {
	next, faulty, err := s.read(held.secretName)
	held.pending = errors.Is(err, errPending)
	effect := "gateways keep the last good version"
	switch {
	case errors.Is(err, errMissing):
		held.good, effect = nil, "running gateways keep what they have, and others refuse the connections that need it"
	case err == nil && !reflect.DeepEqual(next, held.good):
		held.good = next
	case held.good == nil:
		effect = "gateways without an earlier version refuse the connections that need it"
	}
	// The status of a Gateway API object tells of its own.
	if held.users > 0 && strings.HasPrefix(held.written, ir.SecretScheme) {
		var findings []model.Finding
		if err != nil && !held.pending {
			object := model.ObjectRef{Kind: faulty.Kind, Namespace: faulty.Namespace, Name: faulty.Name}
			findings = append(findings, model.Finding{Severity: model.Error, Object: object, Cause: "a gateway needs it, but " + err.Error(), Effect: effect})
		}
		s.Findings.Set("credentials/secret/"+held.key, findings...)
	}
	for f := range held.followers {
		s.serve(f)
	}
}

// read returns the secret, or else the object at fault.
func (s *Store) read(name secretName) (*model.Secret, model.ObjectID, error) {
	all := &model.Secret{}
	for i, id := range name.objects {
		state := s.Referents.Get(id)
		var roots []byte
		err := state.Err
		switch {
		case state.Pending:
			err = errPending
		case err != nil:
		case state.Object == nil:
			err = errMissing
		case name.roots:
			roots, err = material.RootsOf(state.Object)
		default:
			pair, err := material.KeyPairOf(state.Object)
			return pair, id, err
		}
		if name.firstRoots && i == 0 && (errors.Is(err, errMissing) || errors.Is(err, material.ErrNoRoots)) {
			continue
		}
		all.Roots = append(all.Roots, roots...)
		if err != nil || name.firstRoots {
			return all, id, err
		}
	}
	if len(all.Roots) == 0 {
		return nil, model.ObjectID{}, errMissing
	}
	return all, model.ObjectID{}, nil
}
