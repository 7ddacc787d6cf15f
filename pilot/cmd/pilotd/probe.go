package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/pilot/internal/etcd/etcdclient"
	"github.com/pilotd/pilotd/pkg/probe"
)

// probeOptions holds the flags that all probe commands share.
type probeOptions struct{ timeout time.Duration }

func newProbeCommand() *cobra.Command {
	var options probeOptions
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Run one health check, for an exec probe",
		Long:  "Run one health check. Exit with status 0 if it passes, or with status 1 and the cause.",
		// Printing help would exit with 0, and a mistyped probe would pass for ever.
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name a check: 'pilotd probe bootstrap FILE' or 'pilotd probe etcd URL...'")
		},
	}
	cmd.PersistentFlags().DurationVar(&options.timeout, "timeout", 3*time.Second, "how long the check may take")
	cmd.AddCommand(options.newBootstrapCommand(), options.newEtcdCommand())
	return cmd
}

func (o *probeOptions) run(cmd *cobra.Command, check probe.Check) error {
	if o.timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	if err := probe.Within(o.timeout, check)(cmd.Context()); err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "ok")
	return nil
}

func (o *probeOptions) newBootstrapCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "bootstrap FILE",
		Short:   "Check that gRPC can use a bootstrap file and its certificates",
		Example: "  pilotd probe bootstrap /etc/istio/proxy/grpc-bootstrap.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd, func(context.Context) error { return bootstrap.Check(args[0]) })
		},
	}
}

func (o *probeOptions) newEtcdCommand() *cobra.Command {
	var etcd etcdOptions
	cmd := &cobra.Command{
		Use:     "etcd URL...",
		Short:   "Check that etcd is reachable, has a quorum and has no alarm",
		Long:    "Check that at least one of the members is part of a quorum, and that the cluster has no alarm.",
		Example: "  pilotd probe etcd http://10.0.0.1:2379 http://10.0.0.2:2379 http://10.0.0.3:2379",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// As in --etcdEndpoints, commas separate URLs too.
			etcd.Endpoints = strings.Split(strings.Join(args, ","), ",")
			if _, err := etcd.Config(); err != nil {
				return errors.New(strings.TrimPrefix(err.Error(), "--etcdEndpoints: "))
			}
			return o.run(cmd, etcdclient.Health(cmd.Context(), etcd.Options))
		},
	}
	etcd.addCredentialFlags(cmd)
	return cmd
}
