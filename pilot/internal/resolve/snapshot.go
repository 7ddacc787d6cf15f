package resolve

// Snapshot is the config and the services of one moment. It is immutable, so as a Catalog it needs no lock.
type Snapshot struct {
	Index    *ConfigIndex
	Services Services
}

// HostConfig implements Catalog.
func (s Snapshot) HostConfig(host string) HostConfig {
	return s.Index.HostConfig(host, s.Services.Of(host))
}
