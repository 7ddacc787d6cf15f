package config

import (
	"iter"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// ConditionSuffix ends the type of each condition that a pilotd writes.
const ConditionSuffix = "pilotd.io/PassedAnalysis"

// Stored is what it takes to write about an object of a cluster, be it valid or not.
type Stored struct {
	Kind         *Kind
	Version, UID string
	Generation   int64
	// Conditions holds pilotd's own, by type.
	Conditions map[string]Condition
}

// Condition is one entry of an Istio object's status.
type Condition struct {
	Status, Reason, Message string
	ObservedGeneration      int64
}

func storedOf(kind *Kind, root *node) *Stored {
	number := func(n *node) int64 { value, _ := strconv.ParseInt(n.text, 10, 64); return value }
	_, version, _ := strings.Cut(root.get("apiVersion").text, "/")
	// The texts would keep all of the object's JSON in memory.
	stored := &Stored{Kind: kind, Version: strings.Clone(version), UID: strings.Clone(root.get("metadata").get("uid").text), Generation: number(root.get("metadata").get("generation"))}
	for _, c := range root.get("status").get("conditions").items {
		if typ := c.get("type").text; strings.HasSuffix(typ, ConditionSuffix) {
			if stored.Conditions == nil {
				stored.Conditions = map[string]Condition{}
			}
			stored.Conditions[typ] = Condition{c.get("status").text, c.get("reason").text, c.get("message").text, number(c.get("observedGeneration"))}
		}
	}
	return stored
}

// HasIstioStatus reports whether the kind's status is a free list of conditions.
func (k *Kind) HasIstioStatus() bool { return k.newSpec != nil }

// Stored returns the local cluster's objects that are named, or that have a condition of some type.
func (s *Store) Stored(named iter.Seq[model.ObjectID], conditionType string) map[model.ObjectID]*Stored {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := map[model.ObjectID]*Stored{}
	for id := range named {
		if source := s.sources[sourceID{s.localCluster, id.Kind}]; source != nil {
			if claim := source.claims.Get(Key{s.localCluster, id.Kind, id.Namespace, id.Name}); claim != nil {
				if stored := claim.stored(); stored != nil {
					found[id] = stored
				}
			}
		}
	}
	for id, source := range s.sources {
		if id.cluster != s.localCluster || GatewayKind(id.kind) != nil { // Those have no such conditions.
			continue
		}
		for claim := range source.claims.All() {
			if stored := claim.stored(); stored != nil && stored.Conditions[conditionType] != (Condition{}) {
				found[claim.first().Ref.ID()] = stored
			}
		}
	}
	return found
}

// stored may return nil. A cluster has one definition of a key, for this revision or another.
func (c *claim) stored() *Stored {
	switch result := c.first(); {
	case result == nil:
		return c.valid.storedResource()
	case result.Object != nil && result.Object.IsResource():
		return result.Object.storedResource()
	default:
		return result.stored
	}
}

// Version differs whenever Stored may.
func (s *Store) Version() uint64 { return s.version.Load() }
