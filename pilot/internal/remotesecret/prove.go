package remotesecret

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/registry/kube"
)

// grantPatience is how long a new grant gets to reach the API server's authorizer.
const grantPatience = 5 * time.Second

type kind struct {
	group, plural string
	versions      []string
	// custom means that its CRD may be absent.
	custom bool
}

// readKinds returns all that pilotd reads in a remote cluster.
func readKinds() []kind {
	var kinds []kind
	for _, r := range kube.Resources() {
		kinds = append(kinds, kind{group: r.Group, plural: r.Plural, versions: []string{r.Version}})
	}
	entry := config.WorkloadEntry
	return append(kinds, kind{group: entry.Group, plural: entry.Plural, versions: entry.Versions, custom: true})
}

// prove lists and watches each kind with nothing but the kubeconfig that goes into the Secret.
func (j *job) prove(ctx context.Context, kubeconfig []byte) error {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return err
	}
	reader, err := newAPI(config)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(grantPatience)
	var proven []string
	var refusals []error
	for _, kind := range readKinds() {
		err := kind.probe(ctx, reader)
		for j.CreateServiceAccount && apierrors.IsForbidden(err) && time.Now().Before(deadline) {
			time.Sleep(pollInterval)
			err = kind.probe(ctx, reader)
		}
		switch {
		case err == nil:
			proven = append(proven, kind.plural)
		case apierrors.IsForbidden(err):
			refusals = append(refusals, err)
		case apierrors.IsNotFound(err) && kind.custom:
			// Authorization comes before routing, so the right to list is proven even so.
			j.say("the cluster has no CRD for %s; pilotd will read them once it has", kind.plural)
		default:
			return err
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("ServiceAccount %s/%s lacks rights that pilotd needs:\n%w", j.Namespace, j.ServiceAccount, errors.Join(refusals...))
	}
	j.say("listed and watched %s at %s", strings.Join(proven, ", "), config.Host)
	return nil
}

func (k kind) probe(ctx context.Context, reader api) (err error) {
	for _, version := range k.versions {
		collection := path.Join("/apis", k.group, version, k.plural)
		if k.group == "" {
			collection = path.Join("/api", version, k.plural)
		}
		if err = listAndWatch(ctx, reader, collection); !apierrors.IsNotFound(err) {
			break
		}
	}
	return err
}

func listAndWatch(ctx context.Context, reader api, collection string) error {
	list, err := decode[metav1.PartialObjectMetadataList](reader.Get().AbsPath(collection).Param("limit", "1").Do(ctx))
	if err == nil && list.ResourceVersion == "" {
		err = errors.New("the answer is not a Kubernetes list")
	}
	if err != nil {
		return fmt.Errorf("list %s: %w", path.Base(collection), err)
	}
	events, err := reader.Get().AbsPath(collection).Param("watch", "true").Param("resourceVersion", list.ResourceVersion).Stream(ctx)
	if err != nil {
		return fmt.Errorf("watch %s: %w", path.Base(collection), err)
	}
	return events.Close()
}
