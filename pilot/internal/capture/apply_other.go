//go:build !linux

package capture

// Apply fails, since only Linux has nftables.
func (Options) Apply() error { return errNotLinux() }
