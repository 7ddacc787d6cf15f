package kubeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// objectTimeout bounds a request about one object.
const objectTimeout = 10 * time.Second

// Get reads the object of that name, as it is now, into object.
func (c *Client) Get(ctx context.Context, r Resource, name string, object metav1.Object) error {
	return c.exchange(ctx, http.MethodGet, path.Join(r.path(), name), object)
}

// Create posts object, and fills it in from the answer.
func (c *Client) Create(ctx context.Context, r Resource, object metav1.Object) error {
	return c.exchange(ctx, http.MethodPost, r.path(), object)
}

// Replace writes object, unless the stored one has changed since it was read.
func (c *Client) Replace(ctx context.Context, r Resource, object metav1.Object) error {
	return c.exchange(ctx, http.MethodPut, path.Join(r.path(), object.GetName()), object)
}

// ReplaceStatus is Replace for the object's status alone.
func (c *Client) ReplaceStatus(ctx context.Context, r Resource, object metav1.Object) error {
	return c.exchange(ctx, http.MethodPut, path.Join(r.path(), object.GetName(), "status"), object)
}

// Apply makes pilotd the manager of the fields that object has, and drops those that it set before. It creates the object if need be.
func (c *Client) Apply(ctx context.Context, r Resource, object metav1.Object) error {
	return c.exchange(ctx, http.MethodPatch, path.Join(r.path(), object.GetName()), object)
}

// Delete removes an object, unless another has taken its name.
func (c *Client) Delete(ctx context.Context, r Resource, object metav1.Object) error {
	return c.deleteIf(ctx, r, object.GetName(), "uid", string(object.GetUID()))
}

// DeleteUnchanged removes an object only if nothing has written it since it was read.
func (c *Client) DeleteUnchanged(ctx context.Context, r Resource, object metav1.Object) error {
	return c.deleteIf(ctx, r, object.GetName(), "resourceVersion", object.GetResourceVersion())
}

func (c *Client) deleteIf(ctx context.Context, r Resource, name, field, value string) error {
	options := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": map[string]any{field: value}}}
	return c.exchange(ctx, http.MethodDelete, path.Join(r.path(), name), options)
}

// IsNotFound reports whether err says that an object, or its namespace, does not exist.
func IsNotFound(err error) bool { return statusCode(err) == http.StatusNotFound }

// IsForbidden reports whether the caller lacks the right.
func IsForbidden(err error) bool { return statusCode(err) == http.StatusForbidden }

// IsNamespaceEnding reports whether an object was refused because its namespace is being deleted.
func IsNamespaceEnding(err error) bool {
	return IsForbidden(err) && strings.Contains(err.Error(), "is being terminated")
}

// IsConflict reports whether err says that another writer came first.
func IsConflict(err error) bool { return statusCode(err) == http.StatusConflict }

// IsOutage reports whether err says nothing about the request, and only that the API server cannot answer now.
func IsOutage(err error) bool {
	code := statusCode(err)
	return err != nil && (code == 0 || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError)
}

// newObjectClient returns client-go's client for JSON. A clientset would link in every API group.
func newObjectClient(config *rest.Config, connection *http.Client) (*rest.RESTClient, error) {
	config = dynamic.ConfigFor(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return rest.UnversionedRESTClientForConfigAndClient(config, connection)
}

// exchange makes one attempt, since each caller paces its own.
func (c *Client) exchange(ctx context.Context, method, path string, object metav1.Object) error {
	ctx, cancel := context.WithTimeoutCause(ctx, objectTimeout, errNoAnswer)
	defer cancel()
	request := c.objects.Verb(method).AbsPath(path).MaxRetries(0)
	if method != http.MethodGet {
		data, err := json.Marshal(object)
		if err != nil {
			return err
		}
		request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(data)
	}
	if method == http.MethodPatch {
		request.SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).Param("fieldManager", "pilotd").Param("force", "true")
	}
	// At its most verbose client-go logs bodies, and these hold tokens and keys.
	result := request.Do(klog.NewContext(ctx, klog.Logger{}))
	if refused, ok := errors.AsType[*apierrors.StatusError](result.Error()); ok {
		return newStatusError(&refused.ErrStatus)
	}
	answer, err := result.Raw()
	if err != nil {
		return transportError(ctx, err)
	}
	// Decoding writes through the pointers that it finds, and the caller's may lead to what others read.
	reflect.ValueOf(object).Elem().SetZero()
	return json.Unmarshal(answer, object)
}

// transportError leaves out the URL, whose query is noise: the caller names the resource.
func transportError(ctx context.Context, err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	return cmp.Or(context.Cause(ctx), err)
}
