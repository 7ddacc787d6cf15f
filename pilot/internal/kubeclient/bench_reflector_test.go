package kubeclient

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// readWithReflector is the least that client-go can do: a reflector with a transform, and no informer, queue or cache.
func readWithReflector(streaming bool) reader {
	return func(ctx context.Context, config *rest.Config, kind benchKind, apply func(Update[[]byte])) error {
		source, err := listWatchFor(rest.CopyConfig(config), kind)
		if err != nil {
			return err
		}
		ctx = klog.NewContext(ctx, klog.Logger{}) // It would log each stop as a failure.
		cache.NewReflector(reflectorSource{source, streaming}, kind.empty, slimStore{kind, apply}, 0).RunWithContext(ctx)
		return nil
	}
}

func listWatchFor(config *rest.Config, kind benchKind) (*cache.ListWatch, error) {
	if kind.isJSON() {
		client, err := dynamic.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		objects := client.Resource(kind.groupVersion().WithResource(kind.resource.Plural))
		list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return objects.List(ctx, options)
		}
		return &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: objects.Watch}, nil
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.GroupVersion, config.ContentType = new(kind.groupVersion()), kind.mediaType
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return cache.NewListWatchFromClient(client, kind.resource.Plural, metav1.NamespaceAll, fields.Everything()), nil
}

// reflectorSource chooses between a streamed list and the plain one, which serves where the API server has no other.
type reflectorSource struct {
	*cache.ListWatch
	streaming bool
}

func (s reflectorSource) IsWatchListSemanticsUnSupported() bool { return !s.streaming }

// slimmed is a record with the name under which the reflector gathers it.
type slimmed struct {
	metav1.ObjectMeta
	record []byte
}

// slimStore passes each object on as Watch does.
type slimStore struct {
	kind  benchKind
	apply func(Update[[]byte])
}

func (s slimStore) slim(object any) *slimmed {
	if done, ok := object.(*slimmed); ok {
		return done
	}
	meta := object.(metav1.Object)
	return &slimmed{metav1.ObjectMeta{Namespace: meta.GetNamespace(), Name: meta.GetName()}, s.kind.slim(object.(runtime.Object))}
}

func (s slimStore) deliver(complete bool, objects ...any) error {
	update := Update[[]byte]{Objects: make(map[Key][]byte, len(objects)), Complete: complete}
	for _, object := range objects {
		slim := s.slim(object)
		update.Objects[Key{slim.Namespace, slim.Name}] = slim.record
	}
	s.apply(update)
	return nil
}

func (s slimStore) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.slim(object), nil }
}

func (s slimStore) Replace(objects []any, _ string) error { return s.deliver(true, objects...) }
func (s slimStore) Add(object any) error                  { return s.deliver(false, object) }
func (s slimStore) Update(object any) error               { return s.deliver(false, object) }
func (s slimStore) Delete(object any) error               { return fmt.Errorf("unexpected deletion of %v", object) }
func (s slimStore) Resync() error                         { return nil }
