package xds

// Fragment is some encoded fields of a resource, which other resources may have too. It never changes.
type Fragment struct {
	Bytes []byte
	Hash  uint64
}
