package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/durable"
	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
	"github.com/pilotd/pilotd/pilot/internal/server"
)

func newIssueCertCommand() *cobra.Command {
	var (
		control             server.Options
		id                  authn.Identity
		trustDomain, outDir string
		ttl                 time.Duration
	)
	cmd := &cobra.Command{
		Use:   "issue-cert",
		Short: "Issue the first certificate of a workload that has no Kubernetes token",
		Long: `Issue the first certificate of a workload that has no Kubernetes token, such as a VM.
It reads the CA's key from where pilotd discovery keeps it, and writes key.pem,
cert-chain.pem and root-cert.pem. The workload's agent renews them from then on.`,
		Example: `  pilotd issue-cert --kubeconfig ~/.kube/config -n shop --serviceAccount billing -o ./certs
  pilotd issue-cert --caDir ./ca -n shop --serviceAccount billing -o ./certs`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if id.Namespace == "" || id.ServiceAccount == "" || outDir == "" {
				return errors.New("--namespace, --serviceAccount and --out are required")
			}
			if cmd.Flags().Changed("trustDomain") && len(validation.IsDNS1123Subdomain(trustDomain)) > 0 {
				return fmt.Errorf("--trustDomain %q is not a DNS name such as cluster.local", trustDomain)
			}
			control.Revision = os.Getenv("REVISION")
			issuer, err := server.OpenIssuer(cmd.Context(), control, trustDomain)
			if err != nil {
				return err
			}
			if made := issuer.MadeFor(); trustDomain == "" && made != "" && made != issuer.TrustDomain {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: the CA was made for the trust domain %s; if the mesh still uses that, give --trustDomain or --meshConfig\n", made)
			}
			if issuer.Doubt != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: taking the trust domain to be %s; if it is not, give --trustDomain (%v)\n", issuer.TrustDomain, issuer.Doubt)
			}
			key, keyPEM, err := ca.NewKey()
			if err != nil {
				return err
			}
			chain, err := issuer.Issue(key.Public(), id, issuer.TrustDomain, ttl)
			if err != nil {
				return err
			}
			files := map[string][]byte{"key.pem": keyPEM, "cert-chain.pem": bytes.Join(chain, nil), "root-cert.pem": issuer.RootsPEM()}
			if err := writePrivateFiles(outDir, files); err != nil {
				return fmt.Errorf("--out: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "wrote the certificate of %s to %s\n", id.SPIFFE(issuer.TrustDomain), outDir)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&id.Namespace, "namespace", "n", "", "the workload's namespace")
	flags.StringVar(&id.ServiceAccount, "serviceAccount", "", "the workload's service account")
	flags.StringVarP(&outDir, "out", "o", "", "`folder` to write to")
	flags.DurationVar(&ttl, "ttl", ca.DefaultTTL, "the certificate's lifetime")
	flags.StringVar(&trustDomain, "trustDomain", "", "the mesh's trust domain (default: from --meshConfig, else from the cluster, else "+server.DefaultTrustDomain+")")
	flags.StringVar(&control.MeshConfig, "meshConfig", "", "the control plane's --meshConfig `file`")
	flags.StringVar(&control.Kubeconfig, "kubeconfig", "", "`file` that names the cluster with the CA's secret (default: the cluster that this runs in, if any)")
	flags.StringVar(&control.Namespace, "istioNamespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "istio-system"), "the control plane's namespace; $POD_NAMESPACE sets the default")
	flags.StringVar(&control.CADir, "caDir", "", "the control plane's --caDir `folder`")
	flags.StringVar(&control.DataDir, "dataDir", "", "the control plane's --dataDir `folder`")
	return cmd
}

// writePrivateFiles replaces files, so that none keeps the wider mode of an older one.
func writePrivateFiles(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	staging, err := durable.Stage(dir, files)
	if err != nil {
		return err
	}
	if err := durable.Unstage(staging); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	return nil
}
