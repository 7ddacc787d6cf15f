package migrate

import (
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// noteExport keeps who sees an object, from its own text, since one that is refused has no other form.
func (c *checker) noteExport(ref model.ObjectRef, object meshObject) {
	var exportTo model.ExportTo
	switch mesh := c.Mesh.Config(); {
	case ref.Kind == config.VirtualService.Name:
		exportTo = mesh.GetDefaultVirtualServiceExportTo()
	case ref.Kind == config.DestinationRule.Name && object.Spec.WorkloadSelector == nil: // A selector keeps it to its own namespace.
		exportTo = mesh.GetDefaultDestinationRuleExportTo()
	case ref.Kind == config.ServiceEntry.Name:
		exportTo = mesh.GetDefaultServiceExportTo()
	default:
		return
	}
	if len(object.Spec.ExportTo) > 0 {
		exportTo = object.Spec.ExportTo
	}
	c.exports[ref] = exportTo
}

// judgeExports tells the other namespaces of the objects that their clients would lose.
func (c *checker) judgeExports() {
	for ref, exportTo := range c.exports {
		if !c.lost[ref.ID()] || c.concerned(ref) == &c.meshWide {
			continue
		}
		change := model.Finding{
			Severity: model.Warning, Object: ref, Cause: "pilotd would not use it, and it is exported", Effect: "clients in other namespaces go without it once they move",
		}
		if exportTo.Includes(ref.Namespace, "*") {
			c.meshWide.Changes = append(c.meshWide.Changes, change)
			continue
		}
		for _, name := range exportTo {
			if n := c.namespaces[name]; n != nil && name != ref.Namespace {
				n.Changes = append(n.Changes, change)
			}
		}
	}
}
