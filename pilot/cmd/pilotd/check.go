package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/analysis/check"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/migrate"
	"github.com/pilotd/pilotd/pilot/internal/server"
)

func newCheckCommand() *cobra.Command {
	var (
		options                            check.Options
		output                             string
		kubeconfig, kubeContext, clusterID string
	)
	cmd := &cobra.Command{
		Use:   "check {PATH... | --kubeconfig FILE}",
		Short: "Find faults in Istio config, and say whether a cluster can move",
		Long: `Check files of Istio config, offline. A PATH is a file, a folder, or - for standard
input. Pass the Kubernetes Services too, so that hosts and ports can be checked.

The exit status is 1 if there is an error, and 0 if there are only warnings.

With --kubeconfig, read a live cluster instead, and write nothing to it. Each namespace
is safe to move, moves with changes in behaviour, or is blocked, which also exits with 1.`,
		Example: `  pilotd check ./mesh
  pilotd check --kubeconfig ~/.kube/config`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			write := check.Report.WriteText
			switch {
			case len(paths) == 0 && options.MeshConfig == "" && kubeconfig == "":
				return errors.New("name a file or folder to check, or - for standard input, or give --kubeconfig")
			case len(paths) > 0 && kubeconfig != "":
				return errors.New("give paths or --kubeconfig, not both")
			case kubeContext != "" && kubeconfig == "":
				return errors.New("--context needs --kubeconfig")
			case output == "json":
				write = check.Report.WriteJSON
			case output != "text":
				return fmt.Errorf("--output: expected text or json, found %q", output)
			}
			if kubeconfig != "" {
				return checkCluster(cmd, output, server.Options{
					Kubeconfig: kubeconfig, Context: kubeContext, ClusterID: clusterID, MeshConfig: options.MeshConfig,
					Namespace: options.Namespace, Domain: options.Domain, Revision: options.Revision,
				})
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
	flags.StringVar(&kubeconfig, "kubeconfig", "", "`file` that names a cluster to check")
	flags.StringVar(&kubeContext, "context", "", "the cluster's context (default: the current one)")
	flags.StringVar(&clusterID, "clusterID", "Kubernetes", "the cluster's name in the mesh")
	flags.StringVar(&options.MeshConfig, "meshConfig", "", "`file` with Istio's MeshConfig (default with --kubeconfig: the control plane's ConfigMap)")
	flags.StringVarP(&options.Namespace, "namespace", "n", "istio-system", "the control plane's namespace, which holds mesh-wide rules")
	flags.StringVar(&options.Revision, "revision", config.DefaultRevision, "`name` of the control plane in the label istio.io/rev")
	flags.StringVar(&options.Domain, "domain", "cluster.local", "DNS suffix of Kubernetes services")
	flags.StringVarP(&output, "output", "o", "text", "`format`: text or json")
	return cmd
}

func checkCluster(cmd *cobra.Command, output string, options server.Options) error {
	options.TakeGatewayClass, options.RemoteClusterTimeout = "istio", 10*time.Second
	report, err := migrate.Check(cmd.Context(), options)
	switch {
	case err != nil:
	case output == "json":
		err = report.WriteJSON(cmd.OutOrStdout())
	default:
		err = report.WriteText(cmd.OutOrStdout())
	}
	if err == nil && !report.Passes() {
		err = errors.New("the check found errors, or something that blocks a move")
	}
	return err
}
