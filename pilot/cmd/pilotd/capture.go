package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/capture"
)

// exitCaptureMissing is what repair controllers, Istio's too, look for in an init container's status.
const exitCaptureMissing = 126

func newCaptureCommand() *cobra.Command {
	var (
		options  capture.Options
		validate bool
		copyTo   string
	)
	cmd := &cobra.Command{
		Use:   "capture",
		Short: "Redirect a pod's TCP connections to its sidecar",
		Long: `Set the nftables rules that send a pod's outbound TCP connections to port 15001, and its inbound ones
to port 15006. Running it again replaces them. It is an init container's command, and changes the network
namespace that it runs in, so never run it on a host.

Lists are comma-separated. The inbound ports 15020, 15021 and 15090 are never captured.`,
		Example: "  pilotd capture --excludeOutboundPorts 5432 --excludeOutboundIPRanges 10.8.0.0/16",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run, outcome := options.Apply, "capture is set"
			if validate {
				run, outcome = options.Validate, "capture works"
			}
			if err := run(); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), outcome)
			if copyTo == "" {
				return nil
			}
			if err := copyProgram(copyTo); err != nil {
				return fmt.Errorf("--copyTo: %w", err)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.IncludeInboundPorts, "includeInboundPorts", "*", "inbound `ports` to capture, or * for all")
	flags.StringVar(&options.ExcludeInboundPorts, "excludeInboundPorts", "", "inbound `ports` to leave out of *")
	flags.StringVar(&options.IncludeOutboundIPRanges, "includeOutboundIPRanges", "*", "destination `CIDRs` to capture, or * for all")
	flags.StringVar(&options.ExcludeOutboundIPRanges, "excludeOutboundIPRanges", "", "destination `CIDRs` never to capture")
	flags.StringVar(&options.IncludeOutboundPorts, "includeOutboundPorts", "", "destination `ports` to capture outside the included ranges too")
	flags.StringVar(&options.ExcludeOutboundPorts, "excludeOutboundPorts", "", "destination `ports` never to capture")
	flags.StringVar(&options.ExcludeInterfaces, "excludeInterfaces", "", "`interfaces` on which nothing is captured")
	flags.StringVar(&options.ProxyUID, "proxyUID", "1337", "the sidecar's user `id`, whose connections leave the pod")
	flags.BoolVar(&validate, "validate", false, "set nothing, and exit with status 126 unless a connection is captured; run it as the sidecar's user")
	flags.StringVar(&copyTo, "copyTo", "", "then copy this program into a `folder`, for the sidecar's container to run")
	return cmd
}

// copyProgram replaces dir/pilotd by renaming, which also works while that runs.
func copyProgram(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	staged, err := os.CreateTemp(dir, ".pilotd-")
	if err != nil {
		return err
	}
	defer os.Remove(staged.Name())
	_, err = io.Copy(staged, source)
	if err := errors.Join(err, staged.Chmod(0o755), staged.Close()); err != nil {
		return err
	}
	return os.Rename(staged.Name(), filepath.Join(dir, "pilotd"))
}
