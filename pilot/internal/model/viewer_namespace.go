package model

// SawNamespace reports whether the client's own namespace was looked at.
func (v *Viewer) SawNamespace() bool { return v.seen&namespaceTrait != 0 }
