package model

// Account is a service account of one cluster.
type Account struct {
	Cluster, Namespace, Name string
}

// Secret is a certificate with its key, or else some roots, in PEM.
type Secret struct {
	Chain, Key, Roots []byte
}

// String keeps the key out of logs.
func (*Secret) String() string { return "(a secret)" }

// SecretSource gives secrets to those who may read them.
type SecretSource interface {
	// Follow calls deliver with a secret and each later version, or with nil if there is none for the account. It does
	// not wait for the first. deliver must not block, and is not called once stop has returned.
	Follow(reader Account, name string, deliver func(*Secret)) (stop func())
}
