package istio

import (
	"cmp"

	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

func provider(extension *meshv1.MeshConfig_ExtensionProvider) ir.Provider {
	p := ir.Provider{Name: extension.GetName()}
	if http, grpc := extension.GetEnvoyExtAuthzHttp(), extension.GetEnvoyExtAuthzGrpc(); http != nil || grpc != nil {
		p.Authorizer = ir.Some(ir.Authorizer{Service: cmp.Or(http.GetService(), grpc.GetService()), Port: cmp.Or(http.GetPort(), grpc.GetPort())})
	}
	return p
}

func validateProviders(*Report, *meshv1.MeshConfig) {}
