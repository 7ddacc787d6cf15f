// Package webhook answers the API server's admission reviews: it adds the agent or a sidecar
// to pods that ask for it, and refuses invalid Istio config.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxReviewBytes holds the old and the new version of the largest object that an API server takes.
const maxReviewBytes = 7 << 20

// Options configures the webhooks.
type Options struct {
	Mesh
	// MeshIn returns the Mesh for the pods of another cluster.
	MeshIn func(cluster string) (Mesh, error)
	// DefaultTemplate, unless it is empty, is for pods that name none.
	DefaultTemplate string
	// Audit returns the findings that an object would have among the mesh's others.
	Audit   func(*config.Object) []model.Finding
	Metrics prometheus.Registerer
}

// verdict is the answer to one review.
type verdict struct {
	// refusal is nil if the object is admitted.
	refusal  error
	warnings []string
	patch    patch
}

// Handler serves /inject and /validate. As in istiod, /inject/cluster/ID/net/NETWORK is for the pods of another cluster.
func Handler(options Options) http.Handler {
	register := promauto.With(options.Metrics)
	counter := func(name, help string) prometheus.Counter {
		return register.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	inject := injector{
		mesh: options.Mesh, defaultTemplate: options.DefaultTemplate,
		successes: counter("sidecar_injection_success_total", "Pods that were injected."),
		failures:  counter("sidecar_injection_failure_total", "Pods that asked for injection and were refused."),
	}
	validate := reviewer((&validator{
		cluster: options.ClusterID, revision: options.Revision, audit: options.Audit,
		passed: counter("galley_validation_passed", "Istio objects that were admitted."),
		failed: counter("galley_validation_failed", "Istio objects that were refused."),
	}).review)

	mux := http.NewServeMux()
	mux.Handle("POST /inject", reviewer(inject.review))
	mux.HandleFunc("POST /inject/{place...}", func(w http.ResponseWriter, r *http.Request) {
		inject.placed(r.PathValue("place"), options.MeshIn).ServeHTTP(w, r)
	})
	mux.Handle("POST /validate", validate)
	return mux
}

// reviewer speaks the AdmissionReview protocol around a decision.
type reviewer func(context.Context, *admissionv1.AdmissionRequest) verdict

func (decide reviewer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); err != nil {
		http.Error(w, fmt.Sprintf("want an AdmissionReview in JSON: %v", err), http.StatusBadRequest)
		return
	}
	if review.Request == nil {
		http.Error(w, "the AdmissionReview has no request", http.StatusBadRequest)
		return
	}
	response := decide(r.Context(), review.Request).response()
	response.UID = review.Request.UID
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}) // The caller has gone.
}

func (v verdict) response() *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{Allowed: v.refusal == nil}
	for _, warning := range v.warnings {
		response.Warnings = append(response.Warnings, oneLine(warning))
	}
	if v.refusal != nil {
		// kubectl hides the message of a 422, and takes a 403 for a lack of permission.
		response.Result = &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusBadRequest, Message: oneLine(v.refusal.Error())}
	} else if len(v.patch) > 0 {
		response.Patch, response.PatchType = encode(v.patch), new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// oneLine is needed since the API server drops a warning that has a control character.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
