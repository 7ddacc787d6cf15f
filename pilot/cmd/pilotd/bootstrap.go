package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/pilot/internal/agent"
)

func newBootstrapCommand() *cobra.Command {
	var (
		options               bootstrap.Options
		ips, locality, output string
	)
	cmd := &cobra.Command{
		Use:   "bootstrap",
		Short: "Print or write a gRPC xDS bootstrap file",
		Long: `Print or write the file that points a gRPC application at pilotd.

Start the application with GRPC_XDS_BOOTSTRAP set to the file's path, and have it
dial a target such as xds:///echo.shop.svc.cluster.local:7070.`,
		Example: `  # For a pilotd on this machine
  pilotd bootstrap -o bootstrap.json
  GRPC_XDS_BOOTSTRAP=bootstrap.json ./my-client

  # In an init container that has POD_NAME, POD_NAMESPACE and INSTANCE_IP set
  pilotd bootstrap --server pilotd.istio-system.svc:15010 -o /var/lib/grpc/data/bootstrap.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			hostname, _ := os.Hostname() // without one, the package's default name serves
			options.Name = cmp.Or(options.Name, os.Getenv("POD_NAME"), hostname)
			options.Namespace = cmp.Or(options.Namespace, os.Getenv("POD_NAMESPACE"))
			options.ClusterID = cmp.Or(options.ClusterID, os.Getenv("CLUSTER_ID"))
			if options.IPs, err = parseWorkloadIPs(cmp.Or(ips, os.Getenv("INSTANCE_IP"))); err != nil {
				return err
			}
			if options.Locality, err = parseWorkloadLocality(locality); err != nil {
				return err
			}
			config, err := bootstrap.New(options)
			if err != nil {
				return err
			}
			if output != "" && output != "-" {
				return config.WriteFile(output)
			}
			_, err = cmd.OutOrStdout().Write(config)
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&output, "output", "o", "", "write this `file` atomically instead of printing")
	flags.StringVar(&options.ServerURI, "server", "127.0.0.1:15010", "pilotd's plaintext xDS `address`: HOST:PORT or unix:///PATH")
	addOutageFlags(cmd, &options)
	flags.StringVarP(&options.Namespace, "namespace", "n", "", `the workload's namespace, where short names resolve (default $POD_NAMESPACE, else "default")`)
	flags.StringVar(&options.Name, "name", "", "the workload's name (default $POD_NAME, else the host name)")
	flags.StringVar(&ips, "ip", "", "the workload's `addresses`, comma-separated (default $INSTANCE_IP, else 127.0.0.1)")
	flags.StringVar(&options.ClusterID, "clusterID", "", `the workload's cluster (default $CLUSTER_ID, else "Kubernetes")`)
	flags.StringVar(&options.Domain, "domain", "cluster.local", "the cluster's DNS suffix")
	flags.StringToStringVar(&options.Labels, "labels", nil, "the workload's labels, as `KEY=VALUE,...`")
	flags.StringVar(&locality, "locality", "", "where the workload runs, as `REGION[/ZONE[/SUBZONE]]`")
	return cmd
}

// addOutageFlags adds the flags that let a workload outlast its control plane. An injected pod sets them by its environment.
func addOutageFlags(cmd *cobra.Command, options *bootstrap.Options) {
	const fallback, ignore = "fallbackServer", "ignoreResourceDeletion"
	flags := cmd.Flags()
	flags.StringSliceVar(&options.FallbackServerURIs, fallback, nil,
		"`addresses` to try in order while --server is down, comma-separated (default $"+agent.FallbackServersEnv+")")
	flags.BoolVar(&options.IgnoreResourceDeletion, ignore, false,
		"have gRPC keep the listeners and clusters that pilotd stops sending (default $"+agent.IgnoreDeletionEnv+")")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for flag, variable := range map[string]string{fallback: agent.FallbackServersEnv, ignore: agent.IgnoreDeletionEnv} {
			if err := defaultFromEnv(cmd, flag, variable); err != nil {
				return err
			}
		}
		for i, uri := range options.FallbackServerURIs {
			options.FallbackServerURIs[i] = strings.TrimSpace(uri)
		}
		return nil
	}
}

func parseWorkloadIPs(list string) ([]netip.Addr, error) {
	if list == "" {
		return nil, nil
	}
	var ips []netip.Addr
	for text := range strings.SplitSeq(list, ",") {
		ip, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--ip or $INSTANCE_IP: %q is not an IP address", text)
		}
		ips = append(ips, ip)
	}
	return ips, nil
}

func parseWorkloadLocality(text string) (bootstrap.Locality, error) {
	region, rest, _ := strings.Cut(text, "/")
	zone, subZone, _ := strings.Cut(rest, "/")
	if strings.Contains(subZone, "/") {
		return bootstrap.Locality{}, fmt.Errorf("--locality %q: want REGION[/ZONE[/SUBZONE]]", text)
	}
	return bootstrap.Locality{Region: region, Zone: zone, SubZone: subZone}, nil
}
