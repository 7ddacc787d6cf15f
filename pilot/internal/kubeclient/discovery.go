package kubeclient

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// discoveryCache lets all the absent kinds of a group share one poll.
type discoveryCache struct {
	mu        sync.Mutex
	documents map[string]discoveryDocument // by path
}

// discoveryDocument is a group's list of versions, or a version's list of resources.
type discoveryDocument struct {
	Versions  []metav1.GroupVersionForDiscovery `json:"versions"`
	Resources []metav1.APIResource              `json:"resources"`
	fetched   time.Time
}

// serves reports whether discovery shows r in one of its versions.
func (c *Client) serves(ctx context.Context, r CustomResource) (bool, error) {
	group, err := c.discover(ctx, path.Join("/apis", r.Group))
	if err != nil {
		return false, err
	}
	for _, served := range group.Versions {
		if !slices.Contains(r.Versions, served.Version) {
			continue
		}
		version, err := c.discover(ctx, path.Join("/apis", r.Group, served.Version))
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(version.Resources, func(resource metav1.APIResource) bool { return resource.Name == r.Plural }) {
			return true, nil
		}
	}
	return false, nil
}

// discover returns a recent copy of a document, which is empty if the server has none.
func (c *Client) discover(ctx context.Context, path string) (discoveryDocument, error) {
	cache := &c.discovery
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cached := cache.documents[path]; time.Since(cached.fetched) < c.timing.discovery {
		return cached, nil
	}
	document := discoveryDocument{fetched: time.Now()}
	body, err := c.read(ctx, path, nil, runtime.ContentTypeJSON)
	if err == nil {
		err = json.Unmarshal(body, &document)
	}
	if err != nil && statusCode(err) != http.StatusNotFound {
		return document, err
	}
	cache.documents[path] = document
	return document, nil
}
