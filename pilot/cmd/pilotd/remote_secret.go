package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/remotesecret"
)

func newRemoteSecretCommand() *cobra.Command {
	var options remotesecret.Options
	cmd := &cobra.Command{
		Use:   "remote-secret --name CLUSTER",
		Short: "Print the Secret that adds a cluster to the mesh",
		Long: `Create a read-only account in a remote cluster, check that its credential can list
and watch all that pilotd reads, and print a Secret that holds the credential.

Apply the Secret in the cluster where pilotd runs. It is safe to run this again.`,
		Example: `  pilotd remote-secret --context west --name west | kubectl --context east apply -f -

  # When pilotd reaches the cluster at another address than you do
  pilotd remote-secret --context west --name west --server 'https://[fd00::1]:6443'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			manifest, err := remotesecret.Create(cmd.Context(), options, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(manifest)
			return err
		},
	}
	addRemoteFlags(cmd, &options)
	cmd.Flags().BoolVar(&options.Serve, "serve", false, "the cluster has no control plane, so have pilotd publish its root there; see pilotd onboard")
	return cmd
}

func newOnboardCommand() *cobra.Command {
	var options remotesecret.Onboarding
	cmd := &cobra.Command{
		Use:   "onboard --name CLUSTER --context REMOTE --primary PRIMARY",
		Short: "Make pilotd the control plane of another cluster",
		Long: `Make the pilotd of one cluster the control plane of another, which has none. That
pilotd then injects the cluster's pods, publishes its root there, signs for its
service accounts and serves its clients.

It creates an account in the remote cluster, applies its Secret in the primary, waits
for the root to arrive, and gives the remote cluster a Service and webhooks that lead
to pilotd. It is safe to run this again.`,
		Example: `  pilotd onboard --name west --context west --primary east`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return remotesecret.Onboard(cmd.Context(), options, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Primary, "primary", "", "the `context` of the cluster where pilotd runs (required)")
	flags.StringVar(&options.Address, "address", "", "`host` at which the remote cluster reaches pilotd (default: the outside address of its Service)")
	flags.Int32Var(&options.WebhookPort, "webhookPort", 443, "`port` of pilotd's webhooks at that address")
	flags.StringVar(&options.Network, "network", "", "the remote cluster's `network`, if its pods cannot be reached directly")
	flags.DurationVar(&options.Wait, "wait", time.Minute, "how long the root gets to arrive, or 0 not to wait")
	addRemoteFlags(cmd, &options.Options)
	return cmd
}

func addRemoteFlags(cmd *cobra.Command, options *remotesecret.Options) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.Name, "name", "", "the remote cluster's `ID`, which its workloads give as CLUSTER_ID (required)")
	flags.StringVarP(&options.Kubeconfig, "kubeconfig", "c", "", "`file` with an administrator's access to the remote cluster (default $KUBECONFIG, else ~/.kube/config)")
	flags.StringVar(&options.Context, "context", "", "the remote cluster's context (default: the current one)")
	flags.StringVar(&options.Server, "server", "", "`URL` at which pilotd reaches the remote API server (default: the kubeconfig's)")
	flags.StringVar(&options.TLSServerName, "tls-server-name", "", "`name` to expect in that server's certificate (default: the kubeconfig's, else the URL's host)")
	flags.StringVar(&options.CertificateAuthority, "certificate-authority", "", "`file` with that server's CA (default: the kubeconfig's)")
	flags.StringVarP(&options.Namespace, "namespace", "n", "istio-system", "pilotd's namespace, for the Secret and for the remote account")
	flags.StringVar(&options.ServiceAccount, "service-account", "pilotd-reader", "`name` of the remote account")
	flags.BoolVar(&options.CreateServiceAccount, "create-service-account", true, "create the account if need be, and grant it what pilotd needs")
	flags.DurationVar(&options.Duration, "duration", 0, "ask for a token that expires after this long (default: one that does not, where the cluster can issue it)")
	flags.StringVar(&options.WebhookConfigName, "webhookConfigName", "", "`name` of pilotd's webhook configuration, for a cluster that it serves (default pilotd-NAMESPACE)")
}
