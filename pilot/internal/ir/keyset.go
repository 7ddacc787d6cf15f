package ir

// KeySet is the keys that were last fetched for the JWTProviders that have one KeysAt.
type KeySet struct {
	*Source
	Location string
	JWKS     string
}
