// Package sidecar generates the listeners, route tables and clusters of an Envoy that takes its application's
// redirected connections, or is a gateway. It needs none of Istio's extensions, and builds on package envoy for routes and policies.
package sidecar
