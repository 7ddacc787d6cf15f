//go:build interop

package main

import "testing"

func TestSmallRunsWithEnvoyEndRight(t *testing.T) {
	runSmall(t, "gateway")
	runSmall(t, "sidecars")
}
