// Command pilotd is an xDS control plane for proxyless gRPC and Envoy.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/capture"
	"github.com/pilotd/pilotd/pilot/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	err := newRootCommand().ExecuteContext(ctx)
	if err != nil {
		fmt.Fprintln(stderr, "pilotd:", err)
	}
	stderr.Flush(flushPatience)
	if errors.Is(err, capture.ErrMissing) {
		os.Exit(exitCaptureMissing)
	}
	if verdict, ok := errors.AsType[verdictError](err); ok {
		os.Exit(verdictExitCodes[verdict.Outcome])
	}
	if err != nil {
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "pilotd",
		Short: "An xDS control plane for proxyless gRPC and Envoy",
		Long: `pilotd gathers endpoints from Kubernetes, etcd and Istio ServiceEntries, and pushes
them to proxyless gRPC clients and Envoy. It uses istiod's names and conventions.`,
		Example: `  pilotd discovery --kubeconfig ~/.kube/config
  pilotd bootstrap -o bootstrap.json
  GRPC_XDS_BOOTSTRAP=bootstrap.json ./my-client xds:///echo.shop:7070`,
		Version:       version.Tag(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(newDiscoveryCommand(), newBootstrapCommand(), newProbeCommand(), newAgentCommand(), newCaptureCommand(), newIssueCertCommand(), newCACommand(),
		newRemoteSecretCommand(), newOnboardCommand(), newCheckCommand(), newStatusCommand(), newExplainCommand(), newVersionCommand())
	root.AddCommand(newIstioAgentCommands()...)
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), version.String()) },
	}
}
