package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/analysis/check"
	"github.com/pilotd/pilotd/pilot/internal/config"
)

func newCheckCommand() *cobra.Command {
	var (
		options check.Options
		output  string
	)
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Find faults in Istio config, and what gRPC cannot do of it",
		Long: `Check files of Istio config, offline. A PATH is a file, a folder, or - for standard
input. Pass the Kubernetes Services too, so that hosts and ports can be checked.

The exit status is 1 if there is an error, and 0 if there are only warnings.`,
		Example: `  pilotd check ./mesh
  kubectl get -A -o yaml services,virtualservices,destinationrules,serviceentries,workloadentries,sidecars,peerauthentications,authorizationpolicies | pilotd check -`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			write := check.Report.WriteText
			switch {
			case len(paths) == 0 && options.MeshConfig == "":
				return errors.New("name a file or folder to check, or - for standard input")
			case output == "json":
				write = check.Report.WriteJSON
			case output != "text":
				return fmt.Errorf("--output: expected text or json, found %q", output)
			}
			options.Paths, options.Stdin = paths, cmd.InOrStdin()
			report := check.Run(options)
			if err := write(report, cmd.OutOrStdout()); err != nil {
				return err
			}
			if report.Errors() > 0 {
				return errors.New("the check found errors")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.MeshConfig, "meshConfig", "", "`file` with Istio's MeshConfig")
	flags.StringVarP(&options.Namespace, "namespace", "n", "istio-system", "the control plane's namespace, which holds mesh-wide rules")
	flags.StringVar(&options.Revision, "revision", config.DefaultRevision, "`name` of the control plane in the label istio.io/rev")
	flags.StringVar(&options.Domain, "domain", "cluster.local", "DNS suffix of Kubernetes services")
	flags.StringVarP(&output, "output", "o", "text", "`format`: text or json")
	return cmd
}
