// Package version says which build of pilotd this is.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Release is set by the Makefile. Without it, the module's version stands in.
var Release string

// Tag returns the release, such as v1.2.0, or "devel".
func Tag() string {
	if Release != "" {
		return Release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// String returns the release with the toolchain and platform.
func String() string {
	return fmt.Sprintf("pilotd %s (%s %s/%s)", Tag(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
