// Package referent follows the single objects that config refers to, such as a listener's Secret. As a kubelet
// does, it watches each by name for as long as it is needed, so pilotd never holds the cluster's other Secrets.
package referent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// patience is how long the first listing may take before the object counts as unreadable.
const patience = 3 * time.Second

// State is what is known of an object. With neither an Object nor an Err, it does not exist, or else is Pending.
type State struct {
	Object  metav1.Object
	Err     error
	Pending bool
}

// Store is safe for concurrent use. An object in the config folder comes before the cluster's.
type Store struct {
	ctx context.Context
	// cluster is nil without Kubernetes.
	cluster *kubeclient.Client

	mu       sync.Mutex
	inFolder map[model.ObjectID]metav1.Object
	followed map[model.ObjectID]*followed
}

type followed struct {
	inCluster State
	observers map[*func()]bool
	stop      context.CancelFunc
}

// NewStore returns one whose watches end with ctx. The cluster may be nil.
func NewStore(ctx context.Context, cluster *kubeclient.Client) *Store {
	return &Store{ctx: ctx, cluster: cluster, inFolder: map[model.ObjectID]metav1.Object{}, followed: map[model.ObjectID]*followed{}}
}

// ApplyConfig takes the objects of the config folder.
func (s *Store) ApplyConfig(changes []config.Change) {
	for _, change := range changes {
		if object := cmp.Or(change.New, change.Old); object.IsReferent() {
			s.change(object.Ref.ID(), func() {
				delete(s.inFolder, object.Ref.ID())
				if change.New != nil {
					s.inFolder[object.Ref.ID()] = object.Resource()
				}
			})
		}
	}
}

// change makes an edit, and then tells the object's observers with the mutex free.
func (s *Store) change(id model.ObjectID, edit func()) {
	var observers []*func()
	s.mu.Lock()
	edit()
	if f := s.followed[id]; f != nil {
		observers = slices.Collect(maps.Keys(f.observers))
	}
	s.mu.Unlock()
	for _, changed := range observers {
		(*changed)()
	}
}

// Get returns the state of an object that is being followed.
func (s *Store) Get(id model.ObjectID) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if object := s.inFolder[id]; object != nil || s.followed[id] == nil {
		return State{Object: object}
	}
	return s.followed[id].inCluster
}

// Follow calls changed after each change to an object, though never from within Follow. A call may be under way when stop returns.
func (s *Store) Follow(id model.ObjectID, changed func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.followed[id]
	if f == nil {
		ctx, cancel := context.WithCancel(s.ctx)
		f = &followed{inCluster: State{Pending: s.cluster != nil}, observers: map[*func()]bool{}, stop: cancel}
		s.followed[id] = f
		if s.cluster != nil {
			go s.watch(ctx, id, f)
		}
	}
	f.observers[&changed] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(f.observers, &changed)
		if len(f.observers) == 0 && s.followed[id] == f {
			f.stop()
			delete(s.followed, id)
		}
	}
}

func (s *Store) watch(ctx context.Context, id model.ObjectID, f *followed) {
	client := s.cluster.Aside()
	giveUp := time.AfterFunc(patience, func() {
		s.change(id, func() {
			if f.inCluster.Pending {
				f.inCluster = State{Err: fmt.Errorf("pilotd cannot read it: %w", cmp.Or(client.Health().Err, errors.New("no answer")))}
			}
		})
	})
	defer giveUp.Stop()
	resource := Resource(id.Kind, id.Namespace)
	resource.FieldSelector = fields.OneTermEqualSelector("metadata.name", id.Name).String()
	kinds[id.Kind].watch(ctx, client, resource, func(update kubeclient.Update[metav1.Object]) {
		s.change(id, func() {
			f.inCluster = State{Object: update.Objects[kubeclient.Key{Namespace: id.Namespace, Name: id.Name}]}
		})
	})
}

type watchFunc func(context.Context, *kubeclient.Client, kubeclient.Resource, func(kubeclient.Update[metav1.Object]))

var kinds = map[string]struct {
	group, plural string
	watch         watchFunc
}{
	"Secret": {"", "secrets", watchOf[corev1.Secret]}, "ConfigMap": {"", "configmaps", watchOf[corev1.ConfigMap]},
	"Namespace": {"", "namespaces", watchOf[corev1.Namespace]}, "Service": {"", "services", watchOf[corev1.Service]},
	"ServiceAccount": {"", "serviceaccounts", watchOf[corev1.ServiceAccount]}, "Deployment": {appsv1.GroupName, "deployments", watchOf[appsv1.Deployment]},
}

// Resource says where a cluster keeps one of the kinds that can be followed.
func Resource(kind, namespace string) kubeclient.Resource {
	return kubeclient.Resource{Group: kinds[kind].group, Version: "v1", Plural: kinds[kind].plural, Namespace: namespace}
}

func watchOf[A any, P kubeclient.Object[A]](ctx context.Context, client *kubeclient.Client, r kubeclient.Resource, apply func(kubeclient.Update[metav1.Object])) {
	kubeclient.Watch(ctx, client, r, func(object P) metav1.Object {
		object.SetManagedFields(nil)
		return object
	}, apply)
}
