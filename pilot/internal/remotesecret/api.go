package remotesecret

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

const (
	requestLimit = 15 * time.Second
	pollInterval = 100 * time.Millisecond
)

// api speaks JSON to an API server. A clientset would link in every API group.
type api struct{ *rest.RESTClient }

func newAPI(config *rest.Config) (api, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS, config.Timeout = "pilotd", -1, requestLimit
	config.WarningHandler = rest.NoWarnings{}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return api{}, err
	}
	// A redirect would carry the credentials to wherever it points.
	transport.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client, err := rest.UnversionedRESTClientForConfigAndClient(config, transport)
	return api{client}, err
}

func get[T any](ctx context.Context, a api, path string) (*T, error) {
	return decode[T](a.Get().AbsPath(path).Do(ctx))
}

func send[T any](ctx context.Context, a api, method, path string, object *T) (*T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return decode[T](a.Verb(method).AbsPath(path).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx))
}

func decode[T any](result rest.Result) (*T, error) {
	// Only Error, and not Raw, gives the API server's own words.
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	object := new(T)
	if err := json.Unmarshal(body, object); err != nil {
		return nil, fmt.Errorf("the answer is not a Kubernetes object: %w", err)
	}
	return object, nil
}

// explain puts the kind of a failure before its details.
func explain(err error, server, advice string) error {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Errorf("the certificate of %s is for another name (%s): %w", server, advice, err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted (%s): %w", server, advice, err)
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach %s (%s): %w", server, advice, err)
	}
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("%s does not accept the credential (%s): %w", server, advice, err)
	}
	return err
}
