package ir

// Provider is an extension that policies refer to by name.
type Provider struct {
	Name string
	// Authorizer is set for one that a Custom authorization can ask.
	Authorizer Optional[Authorizer]
}

// Authorizer is an external authorization service.
type Authorizer struct {
	// Service is HOSTNAME or NAMESPACE/HOSTNAME.
	Service string
	Port    uint32
}
