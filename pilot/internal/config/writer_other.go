//go:build !linux

package config

import "os"

// hasWriter reports false, since only Linux can tell.
func hasWriter(*os.File) bool { return false }
