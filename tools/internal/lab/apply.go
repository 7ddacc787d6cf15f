package lab

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// The lab speaks plain REST: client-go's discovery client would compile every
// Kubernetes API group into each test binary.

// do sends in as JSON and decodes the answer into out. Either may be nil.
func (a *APIServer) do(method, path string, in, out any) error {
	_, err := a.exchange(method, path, in, out)
	return err
}

// exchange is do, with the answer's warnings.
func (a *APIServer) exchange(method, path string, in, out any) (warnings []string, err error) {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequest(method, "https://"+a.Addr+path, &body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+a.adminToken)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
		request.URL.RawQuery = "fieldManager=lab&force=true&fieldValidation=Strict"
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
	case response.StatusCode >= http.StatusMultipleChoices:
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, data)
	case out != nil:
		err = json.Unmarshal(data, out)
	}
	return response.Header.Values("Warning"), err
}

// resource is where the objects of one kind live.
type resource struct {
	apiVersion string
	metav1.APIResource
}

func apiPath(apiVersion string) string {
	if apiVersion == "v1" {
		return "/api/v1"
	}
	return "/apis/" + apiVersion
}

func (r resource) path(namespace, name string) string {
	if r.Namespaced {
		return path.Join(apiPath(r.apiVersion), "namespaces", namespace, r.Name, name)
	}
	return path.Join(apiPath(r.apiVersion), r.Name, name)
}

// discover waits for the kind to be served, as its CRD may be new.
func (a *APIServer) discover(apiVersion, kind string) (found resource, err error) {
	if known, ok := a.kinds.Load(kind); ok && known.(resource).apiVersion == apiVersion {
		return known.(resource), nil
	}
	err = poll(func() error {
		var list metav1.APIResourceList
		if err := a.do(http.MethodGet, apiPath(apiVersion), nil, &list); err != nil {
			return err
		}
		for _, r := range list.APIResources {
			if r.Kind == kind && !strings.Contains(r.Name, "/") {
				found = resource{apiVersion, r}
				a.kinds.Store(kind, found)
				return nil
			}
		}
		return fmt.Errorf("%s has no kind %s", apiVersion, kind)
	})
	return found, err
}

// apply is a server-side apply of the object, and then of its status if it has one.
func (a *APIServer) apply(namespace string, object *unstructured.Unstructured) error {
	r, err := a.discover(object.GetAPIVersion(), object.GetKind())
	if err != nil {
		return err
	}
	path := r.path(cmp.Or(object.GetNamespace(), namespace), object.GetName())
	if err := a.do(http.MethodPatch, path, object, nil); err != nil {
		return err
	}
	if _, ok := object.Object["status"]; ok {
		return a.do(http.MethodPatch, path+"/status", object, nil)
	}
	return nil
}

func (a *APIServer) pathOf(namespace, kind, name string) (string, error) {
	r, ok := a.kinds.Load(kind)
	if !ok && (kind == "ConfigMap" || kind == "Secret") { // A pod may mount one that pilotd or a suite has made.
		found, err := a.discover("v1", kind)
		return found.path(namespace, name), err
	}
	if !ok {
		return "", fmt.Errorf("%s %s: no object of that kind was applied", kind, name)
	}
	return r.(resource).path(namespace, name), nil
}

func (a *APIServer) delete(namespace, kind, name string) error {
	path, err := a.pathOf(namespace, kind, name)
	if err != nil {
		return err
	}
	// No kubelet would end a pod's grace period.
	return a.do(http.MethodDelete, path+"?gracePeriodSeconds=0", nil, nil)
}

func eachDocument(manifest string, visit func(*unstructured.Unstructured) error) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if object.Object == nil {
			continue
		}
		if err := visit(&object); err != nil {
			return err
		}
	}
}

func (a *APIServer) installIstioCRDs() error {
	manifest, err := os.ReadFile(provided(crdFile))
	if err != nil {
		return err
	}
	const crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	var names []string
	err = eachDocument(string(manifest), func(crd *unstructured.Unstructured) error {
		names = append(names, crd.GetName())
		return a.do(http.MethodPost, crds, crd, nil)
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		err := poll(func() error {
			var crd struct {
				Status struct{ Conditions []metav1.Condition }
			}
			if err := a.do(http.MethodGet, crds+"/"+name, nil, &crd); err != nil {
				return err
			}
			for _, c := range crd.Status.Conditions {
				if c.Type == "Established" && c.Status == metav1.ConditionTrue {
					return nil
				}
			}
			return fmt.Errorf("CRD %s is not established", name)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
