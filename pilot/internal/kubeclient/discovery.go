package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// discoveryDocument is the list of groups, a group's list of versions, or a version's list of resources.
type discoveryDocument struct {
	Groups    []metav1.APIGroup                 `json:"groups"`
	Versions  []metav1.GroupVersionForDiscovery `json:"versions"`
	Resources []metav1.APIResource              `json:"resources"`
	fetched   time.Time
}

func (d discoveryDocument) has(plural string) bool {
	return slices.ContainsFunc(d.Resources, func(resource metav1.APIResource) bool { return resource.Name == plural })
}

// confirmAbsence returns the reason to doubt a refusal to list r, or nil. An API server that
// is starting, or a proxy before it, can refuse a kind that exists, and its policies would count as none.
func (c *Client) confirmAbsence(ctx context.Context, r CustomResource, forbidden bool) error {
	// Some clusters hide /readyz, which says nothing either way.
	if _, err := c.read(ctx, "/readyz", nil, "*/*"); IsOutage(err) {
		return fmt.Errorf("the API server is not ready: %w", err)
	}
	if forbidden {
		return nil
	}
	root, err := c.discover(ctx, "/apis")
	if err != nil {
		return fmt.Errorf("API discovery: %w", err)
	}
	if len(root.Groups) == 0 {
		return errors.New("API discovery lists no group at all")
	}
	i := slices.IndexFunc(root.Groups, func(group metav1.APIGroup) bool { return group.Name == r.Group })
	if i < 0 {
		return nil
	}
	for _, served := range root.Groups[i].Versions {
		if !slices.Contains(r.Versions, served.Version) {
			continue
		}
		switch version, err := c.discover(ctx, path.Join("/apis", r.Group, served.Version)); {
		case err != nil:
			return fmt.Errorf("API discovery: %w", err)
		case len(version.Resources) == 0:
			return fmt.Errorf("API discovery lists %s/%s, but not its kinds", r.Group, served.Version)
		case version.has(r.Plural):
			return errors.New("API discovery lists it")
		}
	}
	return nil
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
		if version.has(r.Plural) {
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
