package resolve

import "github.com/pilotd/pilotd/pilot/internal/ir"

// fetchedKeys is the Input of a KeySetKey. Its set is nil while none has been fetched.
type fetchedKeys struct {
	set *ir.KeySet
}

// Equal implements Input.
func (k fetchedKeys) Equal(other Input) bool { return k == other.(fetchedKeys) }

func (index *ConfigIndex) editKeySets(e edit, affected *Affected) {
	for _, object := range e.objects {
		if set, ok := object.(*ir.KeySet); ok {
			index.keySets = index.keySets.with(set.Location.String(), set, !e.gone[set.Source])
			affected.Keys = append(affected.Keys, Key{Kind: KeySetKey, Name: set.Location.String()})
		}
	}
}

// keysOf returns a provider's JWKS, which is empty until there is one.
func (r Resolver) keysOf(provider *ir.JWTProvider) string {
	if location, fetched := provider.KeysAt(); fetched {
		if set := r.Catalog.Lookup(Key{Kind: KeySetKey, Name: location.String()}).(fetchedKeys).set; set != nil {
			return set.JWKS
		}
	}
	return provider.JWKS
}
