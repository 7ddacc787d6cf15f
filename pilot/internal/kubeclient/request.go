package kubeclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

// IsNotFound reports whether err says that an object, or its namespace, does not exist.
func IsNotFound(err error) bool { return statusCode(err) == http.StatusNotFound }

// IsForbidden reports whether the caller lacks the right.
func IsForbidden(err error) bool { return statusCode(err) == http.StatusForbidden }

// IsConflict reports whether err says that another writer came first.
func IsConflict(err error) bool { return statusCode(err) == http.StatusConflict }

// IsOutage reports whether err says nothing about the request, and only that the API server cannot answer now.
func IsOutage(err error) bool {
	code := statusCode(err)
	return err != nil && (code == 0 || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError)
}

func (c *Client) exchange(ctx context.Context, method, path string, object metav1.Object) error {
	ctx, cancel := context.WithTimeoutCause(ctx, objectTimeout, errNoAnswer)
	defer cancel()
	var body io.Reader
	if method != http.MethodGet {
		data, err := json.Marshal(object)
		if err != nil {
			return err
		}
		body = bytes.NewReader(data)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base.JoinPath(path).String(), body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	answer, err := c.send(request, runtime.ContentTypeJSON)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	return json.NewDecoder(io.LimitReader(answer, maxEventSize)).Decode(object)
}

// send returns the body of a successful answer.
func (c *Client) send(request *http.Request, mediaType string) (io.ReadCloser, error) {
	request.Header.Set("Accept", mediaType)
	response, err := c.http.Do(request)
	if err != nil {
		// The wrapper repeats the URL, whose query is noise: the caller names the resource.
		return nil, cmp.Or(context.Cause(request.Context()), errors.Unwrap(err), err)
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusCreated {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, refusal(response)
}
