package istio

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const defaultCheckTimeout = 600 * time.Second

// authorizerSpec is what the HTTP and the gRPC provider have in common.
type authorizerSpec interface {
	GetService() string
	GetPort() uint32
	GetTimeout() *durationpb.Duration
	GetFailOpen() bool
	GetStatusOnError() string
	GetClearRouteCache() bool
	GetIncludeRequestBodyInCheck() *meshv1.MeshConfig_ExtensionProvider_EnvoyExternalAuthorizationRequestBody
}

// authorizerOf returns nil for a provider of another kind.
func authorizerOf(extension *meshv1.MeshConfig_ExtensionProvider) (field string, spec authorizerSpec) {
	if http := extension.GetEnvoyExtAuthzHttp(); http != nil {
		return "envoyExtAuthzHttp", http
	}
	if grpc := extension.GetEnvoyExtAuthzGrpc(); grpc != nil {
		return "envoyExtAuthzGrpc", grpc
	}
	return "", nil
}

func provider(extension *meshv1.MeshConfig_ExtensionProvider) ir.Provider {
	p := ir.Provider{Name: extension.GetName()}
	_, spec := authorizerOf(extension)
	if spec == nil {
		return p
	}
	status, _ := strconv.ParseUint(spec.GetStatusOnError(), 10, 16)
	authorizer := ir.Authorizer{
		Service: spec.GetService(), Port: spec.GetPort(), HTTP: optional(extension.GetEnvoyExtAuthzHttp(), httpCheck),
		Timeout: duration(spec.GetTimeout()).Or(defaultCheckTimeout), FailOpen: spec.GetFailOpen(), StatusOnError: uint32(status),
		ClearRouteCache: spec.GetClearRouteCache(), Body: optional(spec.GetIncludeRequestBodyInCheck(), checkBody),
	}
	if field, cause := authorizerFault(extension); cause != "" {
		authorizer.Fault = field + ": " + cause
	}
	p.Authorizer = ir.Some(authorizer)
	return p
}

func httpCheck(spec *meshv1.MeshConfig_ExtensionProvider_EnvoyExternalAuthorizationHttpProvider) ir.HTTPCheck {
	included := spec.GetIncludeRequestHeadersInCheck()
	if len(included) == 0 {
		included = spec.GetIncludeHeadersInCheck() //nolint:staticcheck // Istio still reads the older name.
	}
	added := spec.GetIncludeAdditionalHeadersInCheck()
	return ir.HTTPCheck{
		PathPrefix: spec.GetPathPrefix(), RequestHeaders: model.ListOf(included...),
		AddedHeaders: model.ListOf(each(slices.Sorted(maps.Keys(added)), func(name string) ir.NameValue {
			return ir.NameValue{Name: name, Value: added[name]}
		})...),
		ToUpstreamOnAllow:   model.ListOf(spec.GetHeadersToUpstreamOnAllow()...),
		ToDownstreamOnAllow: model.ListOf(spec.GetHeadersToDownstreamOnAllow()...),
		ToDownstreamOnDeny:  model.ListOf(spec.GetHeadersToDownstreamOnDeny()...),
	}
}

func checkBody(spec *meshv1.MeshConfig_ExtensionProvider_EnvoyExternalAuthorizationRequestBody) ir.CheckBody {
	return ir.CheckBody{MaxBytes: spec.GetMaxRequestBytes(), AllowPartial: spec.GetAllowPartialMessage(), AsBytes: spec.GetPackAsBytes()}
}
