package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
	"github.com/pilotd/pilotd/pilot/internal/security/trust"
)

var stagesByName = map[string]ca.Stage{"trust-both": ca.TrustBoth, "sign-with-new": ca.SignWithNew, "drop-old": ca.DropOld}

type rotateOptions struct {
	inspectOptions
	kubeconfig, namespace, until string
	contexts, dirs, newCAs       []string
	patience                     trust.Patience
	undo                         bool
	timeout                      time.Duration
}

func newCACommand() *cobra.Command {
	o := rotateOptions{inspectOptions: inspectOptions{output: "text"}}
	rotate := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the mesh's root, in stages that lose no call",
		Long: `Replace the mesh's root in three stages: trust both roots, sign with the new one,
and drop the old. Each begins only when every replica and workload has caught up
with the last. The stage is kept with the CA, so the command can be interrupted and
run again, and until the last stage it can be undone.

Name every cluster that has a CA, and a monitoring port of each control plane.
In Kubernetes, first run for each:
  kubectl -n istio-system port-forward deploy/istiod-pilotd 15014`,
		Example: `  pilotd ca rotate
  pilotd ca rotate --context east --context west --server 127.0.0.1:15014,127.0.0.1:15015
  pilotd ca rotate --caDir ./data/ca --newCA ./next`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := rotate.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "`file` with an administrator's access (default $KUBECONFIG, else ~/.kube/config)")
	flags.StringArrayVar(&o.contexts, "context", nil, "a cluster whose Secrets hold a CA; repeatable (default: the current one, unless there is a --caDir)")
	flags.StringVarP(&o.namespace, "namespace", "n", "istio-system", "the control plane's namespace")
	flags.StringArrayVar(&o.dirs, "caDir", nil, "a `folder` that holds a CA; repeatable")
	flags.StringSliceVar(&o.servers, "server", []string{"127.0.0.1:15014"}, "`addresses` of the monitoring ports, one for each control plane")
	flags.StringVar(&o.tokenFile, "tokenFile", "", "`file` with a token for a --server that is not on loopback, as for status")
	flags.StringArrayVar(&o.newCAs, "newCA", nil, "`folder` with the new CA, in the layout of cacerts: one for all, or one for each --context and then each --caDir (default: a new self-signed root)")
	flags.StringVar(&o.until, "until", "drop-old", "the last `stage` to go through: trust-both, sign-with-new or drop-old")
	flags.BoolVar(&o.undo, "undo", false, "go back to the old root alone")
	flags.StringSliceVar(&o.patience.Ignored, "ignore", nil, "`NAMESPACE/NAME` patterns of workloads not to wait for; they may lose their calls")
	flags.DurationVar(&o.patience.Reconnect, "reconnectTime", 45*time.Second, "how long a VM may take to notice a lost connection and make another")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Minute, "how long to go on waiting")

	cmd := &cobra.Command{Use: "ca", Short: "Manage the mesh's certificate authority"}
	cmd.AddCommand(rotate)
	return cmd
}

func (o *rotateOptions) check(cmd *cobra.Command) error {
	for _, pattern := range o.patience.Ignored {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--ignore %q: %w", pattern, err)
		}
	}
	switch {
	case stagesByName[o.until] == ca.OldAlone:
		return fmt.Errorf("--until %q: want trust-both, sign-with-new or drop-old", o.until)
	case o.undo && (len(o.newCAs) > 0 || cmd.Flags().Changed("until")):
		return errors.New("--undo takes no --newCA or --until")
	case o.timeout <= 0:
		return errors.New("--timeout must be positive")
	}
	return o.prepare(cmd)
}

func (o *rotateOptions) run(cmd *cobra.Command) error {
	if err := o.check(cmd); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), o.timeout, fmt.Errorf("waited %s", o.timeout))
	defer cancel()
	stores, err := o.stores(ctx)
	if err != nil {
		return err
	}
	rotator := trust.Rotator{
		Progress: func() []trust.Progress { return o.progress(cmd) }, Patience: o.patience,
		Say: func(line string) { fmt.Fprintln(cmd.OutOrStdout(), report.Printable(line)) },
	}
	if rotator.Rotation, err = ca.OpenRotation(ctx, stores); err != nil {
		return err
	}
	if o.undo {
		return rotator.Undo(ctx)
	}
	return rotator.Forward(ctx, o.newCAs, stagesByName[o.until])
}

// stores stay usable until ctx ends.
func (o *rotateOptions) stores(ctx context.Context) (stores []ca.Store, err error) {
	if len(o.contexts) == 0 && (len(o.dirs) == 0 || o.kubeconfig != "") {
		o.contexts = []string{""}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.kubeconfig, nil
	for _, name := range o.contexts {
		config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: name}).ClientConfig()
		if clientcmd.IsEmptyConfig(err) {
			return nil, errors.New("no cluster is configured: give --kubeconfig or --caDir")
		} else if err != nil {
			return nil, fmt.Errorf("kubeconfig: %w", err)
		}
		client, err := kubeclient.New(config, slog.New(slog.DiscardHandler), nil)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, client.Close)
		stores = append(stores, ca.Store{Cluster: client, Namespace: o.namespace})
	}
	for _, dir := range o.dirs {
		stores = append(stores, ca.Store{Dir: dir})
	}
	return stores, nil
}

func (o *rotateOptions) progress(cmd *cobra.Command) (all []trust.Progress) {
	for _, server := range o.servers {
		var replicas []trust.Progress
		if err := ask(cmd, o.inspectOptions, server, "trust", &replicas); err != nil {
			replicas = []trust.Progress{{Replica: server, Obstacles: []string{err.Error()}}}
		}
		all = append(all, replicas...)
	}
	return all
}
