//go:build interop

package main

import "testing"

func TestSmallRunsWithEnvoyEndRight(t *testing.T) {
	runSmall(t, "gateway")
	runSmall(t, "sidecars")
}

// It runs alone, since it calls the ports that every sidecar listens on.
func TestASmallOnDemandRunWithEnvoyEndsRight(t *testing.T) { runSmall(t, "ondemand") }
