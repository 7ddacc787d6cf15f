package istio

import (
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

func meshTelemetry(*meshv1.MeshConfig) ir.MeshTelemetry { return ir.MeshTelemetry{} }

func validateMeshTelemetry(*Report, *meshv1.MeshConfig) {}
