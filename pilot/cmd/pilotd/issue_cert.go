package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/authn"
	"github.com/pilotd/pilotd/pilot/internal/ca"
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
			if len(validation.IsDNS1123Subdomain(trustDomain)) > 0 {
				return fmt.Errorf("--trustDomain %q is not a DNS name such as cluster.local", trustDomain)
			}
			signer, err := server.OpenCA(cmd.Context(), control, slog.New(slog.DiscardHandler))
			if err != nil {
				return err
			}
			key, keyPEM, err := ca.NewKey()
			if err != nil {
				return err
			}
			chain, err := signer.Issue(key.Public(), id, trustDomain, ttl)
			if err != nil {
				return err
			}
			files := map[string][]byte{"key.pem": keyPEM, "cert-chain.pem": bytes.Join(chain, nil), "root-cert.pem": signer.RootsPEM()}
			if err := writePrivateFiles(outDir, files); err != nil {
				return fmt.Errorf("--out: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "wrote the certificate of %s to %s\n", id.SPIFFE(trustDomain), outDir)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&id.Namespace, "namespace", "n", "", "the workload's namespace")
	flags.StringVar(&id.ServiceAccount, "serviceAccount", "", "the workload's service account")
	flags.StringVarP(&outDir, "out", "o", "", "`folder` to write to")
	flags.DurationVar(&ttl, "ttl", ca.DefaultTTL, "the certificate's lifetime")
	flags.StringVar(&trustDomain, "trustDomain", "cluster.local", "the mesh's trust domain")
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
	staging, err := os.MkdirTemp(dir, ".issue-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(staging, name), data, 0o600); err != nil {
			return err
		}
	}
	for name := range files {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
