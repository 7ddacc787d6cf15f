package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/agent"
	"github.com/pilotd/pilotd/pkg/register"
)

func newAgentCommand() *cobra.Command {
	var (
		options                   agent.Options
		etcd                      etcdOptions
		logging                   logOptions
		ips, locality, labelsFile string
		sds                       bool
	)
	workload := &options.Workload
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run beside a workload: bootstrap file or Envoy sidecar, certificates, xDS relay, etcd registration",
		Long: `Write a workload's gRPC bootstrap file, keep its certificates fresh, and relay its
xDS streams to pilotd's secure port. /healthz/ready passes while those files are
usable. It reads the environment that Istio's grpc-agent template sets, including
ISTIO_META_* and ISTIO_METAJSON_*. Flags override it.

With --plaintext, or a server on port 15010, the workload dials pilotd itself.
With --sds, an Envoy in the pod gets the certificates as they are renewed.

With --envoy, it runs that Envoy as the workload's sidecar, and writes its bootstrap
instead. It is ready once Envoy has its first config, and on SIGTERM it drains
Envoy's connections. It also runs the application's rewritten probes, and merges
its metrics with Envoy's.

With --etcdEndpoints and --service, it also keeps the workload registered in etcd
while the workload's probe passes, and deregisters it at once on SIGTERM. With no
probe given, each registered port must accept a TCP connection.

With --workloadGroup, pilotd keeps a WorkloadEntry for the workload instead. The
agent runs the group's probe, unless a flag gives another.`,
		Example: `  # In a pod that has the environment and mounts of Istio's grpc-agent template
  pilotd agent --server pilotd.istio-system.svc:15012

  # On a VM whose port 9000 serves echo.shop.svc.cluster.local:7070
  pilotd agent --server pilotd.example.com:15010 --bootstrap /run/echo/bootstrap.json \
    --etcdEndpoints https://etcd.example.com:2379 \
    -n shop --service echo:7070=9000 --ip 10.0.0.7 --probeGRPC 127.0.0.1:9000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if workload.IPs, err = parseWorkloadIPs(cmp.Or(ips, os.Getenv("INSTANCE_IP"))); err != nil {
				return err
			}
			if workload.Locality, err = parseWorkloadLocality(locality); err != nil {
				return err
			}
			if err := workload.Complete(os.Environ(), labelsFile); err != nil {
				return err
			}
			if err := options.Security.Complete(os.Getenv, workload.ServerURI); err != nil {
				return err
			}
			if options.AppProbes, err = agent.ReadAppProbes(os.Getenv); err != nil {
				return err
			}
			if options.Sidecar.Gateway && options.Sidecar.Envoy == "" {
				return errors.New("--gateway needs --envoy")
			}
			if options.Sidecar.Envoy != "" {
				if err := options.Sidecar.Complete(os.Getenv); err != nil {
					return err
				}
				sds, options.BootstrapFile = true, cmp.Or(options.BootstrapFile, agent.DefaultEnvoyBootstrapFile)
			}
			options.BootstrapFile = cmp.Or(options.BootstrapFile, os.Getenv("GRPC_XDS_BOOTSTRAP"), agent.DefaultBootstrapFile)
			if sds {
				options.SDSSocket = cmp.Or(options.SDSSocket, agent.DefaultSDSSocket)
			}
			options.Registration.Etcd = etcd.Options
			return agent.Run(cmd.Context(), options, logging.logger())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.BootstrapFile, "bootstrap", "", "`file` to write (default $GRPC_XDS_BOOTSTRAP, else "+agent.DefaultBootstrapFile+"; with --envoy, "+agent.DefaultEnvoyBootstrapFile+")")
	flags.StringVar(&workload.ServerURI, "server", "", "pilotd's xDS `address` (default: from $PROXY_CONFIG, else $CA_ADDR, else 127.0.0.1:15010)")
	addOutageFlags(cmd, &workload.Options)
	flags.StringVar(&options.StatusAddr, "statusAddr", ":15020", "`address` for "+agent.ReadyPath+"; empty turns it off")
	flags.StringVarP(&workload.Namespace, "namespace", "n", "", `the workload's namespace (default $POD_NAMESPACE, else "default")`)
	flags.StringVar(&workload.Name, "name", "", "the workload's name (default $POD_NAME, else the host name)")
	flags.StringVar(&ips, "ip", "", "the workload's `addresses`, comma-separated; the first is the one registered (default $INSTANCE_IP)")
	flags.StringVar(&workload.ServiceAccount, "serviceAccount", "", "the workload's service account (default $SERVICE_ACCOUNT)")
	flags.StringVar(&workload.ClusterID, "clusterID", "", `the workload's cluster (default $ISTIO_META_CLUSTER_ID, else "Kubernetes")`)
	flags.StringVar(&workload.Network, "network", "", "the workload's network (default $ISTIO_META_NETWORK)")
	flags.StringVar(&workload.Domain, "domain", "cluster.local", "the cluster's DNS suffix")
	flags.StringToStringVar(&workload.Labels, "labels", nil, "labels to add to those of --labelsFile, as `KEY=VALUE,...`")
	flags.StringVar(&labelsFile, "labelsFile", agent.DefaultLabelsFile, "`file` of labels from the downward API; the default may be absent")
	flags.StringVar(&locality, "locality", "", "where the workload runs, as `REGION[/ZONE[/SUBZONE]]` (default: its locality label)")
	addAgentSecurityFlags(cmd, &options.Security)
	flags.BoolVar(&sds, "sds", false, "serve the workload's certificate and the mesh's roots to an Envoy")
	flags.StringVar(&options.SDSSocket, "sdsSocket", "", "`path` of the Unix socket for --sds, which it implies (default "+agent.DefaultSDSSocket+")")
	flags.StringVar(&options.Sidecar.Envoy, "envoy", "", "`path` of an Envoy to run as the workload's sidecar; it implies --sds")
	flags.BoolVar(&options.Sidecar.Gateway, "gateway", false, "have --envoy serve the Gateways that select this workload, and not be its sidecar")
	flags.StringVar(&options.Sidecar.LogLevel, "proxyLogLevel", "warning", "lowest `level` that --envoy logs")
	flags.StringVar(&options.Sidecar.ComponentLogLevel, "proxyComponentLogLevel", "misc:error", "levels for parts of --envoy, as `COMPONENT:LEVEL,...`")
	flags.StringVar(&workload.Group, "workloadGroup", "", "`name` of the WorkloadGroup to register in (default $ISTIO_META_AUTO_REGISTER_GROUP)")
	etcd.addFlags(cmd, "`URLs` of the etcd to register the workload in")
	addRegistrationFlags(cmd, &options.Registration)
	logging.addFlags(cmd)
	cmd.AddCommand(newAgentWaitCommand(), newAgentDrainCommand(), newAgentCopyCommand())
	return cmd
}

// newIstioAgentCommands returns the agent under the names by which Istio's grpc-agent template runs it.
func newIstioAgentCommands() []*cobra.Command {
	proxy, wait := newAgentCommand(), newAgentWaitCommand()
	proxy.Use, proxy.Hidden, wait.Hidden = "proxy sidecar", true, true
	proxy.ResetCommands()
	proxy.ValidArgs, proxy.Args = []string{"sidecar"}, cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs)
	proxy.Flags().String("log_output_level", "", "ignored; see --logLevel")
	return []*cobra.Command{proxy, wait}
}

func addAgentSecurityFlags(cmd *cobra.Command, options *agent.Security) {
	flags := cmd.Flags()
	flags.BoolVar(&options.Plaintext, "plaintext", false, "have the workload dial --server itself, unauthenticated and unencrypted; port 15010 implies it")
	flags.StringVar(&options.CAAddr, "caAddr", "", "the CA's `address` (default $CA_ADDR, else --server unless that is plaintext)")
	flags.StringVar(&options.ServerName, "serverName", "", "`name` to expect in pilotd's certificate (default: the host dialled)")
	flags.StringVar(&options.RootFile, "rootCert", "", "`file` of roots to check pilotd by (default "+agent.DefaultRootFile+", else root-cert.pem in --certDir)")
	flags.StringVar(&options.TokenFile, "tokenFile", "", "`file` with a token for the audience istio-ca (default "+agent.DefaultTokenFile+", if it exists)")
	flags.StringVar(&options.CertDir, "certDir", "", "`folder` for the workload's certificates (default $OUTPUT_CERTS, else "+agent.DefaultCertDir+")")
	flags.DurationVar(&options.TTL, "certTTL", 0, "how long a certificate should live (default $SECRET_TTL, else 24h)")
	flags.StringVar(&options.Socket, "xdsSocket", "", "`path` of the relay's Unix socket (default: XDS beside the bootstrap file)")
}

func addRegistrationFlags(cmd *cobra.Command, options *agent.Registration) {
	flags, probe := cmd.Flags(), &options.Probe
	flags.StringSliceVar(&options.Services, "service", nil, "register as `NAME:PORT[=TARGETPORT]`: clients dial PORT, the workload listens on TARGETPORT; repeatable")
	flags.Uint32Var(&options.Weight, "weight", 0, "the workload's `weight` among the service's endpoints (default 1)")
	flags.DurationVar(&options.TTL, "ttl", register.DefaultTTL, "how long a registration outlives an agent that dies or loses etcd")
	flags.StringVar(&probe.HTTP, "probeHTTP", "", "probe by a GET of this `URL`, which must answer 200 to 399")
	flags.StringVar(&probe.TCP, "probeTCP", "", "probe by connecting to this `HOST:PORT`")
	flags.StringVar(&probe.GRPC, "probeGRPC", "", "probe by the gRPC health protocol at this `HOST:PORT`")
	flags.StringVar(&probe.GRPCService, "probeGRPCService", "", "`service` that --probeGRPC asks about (default: the whole server)")
	flags.StringVar(&probe.Exec, "probeExec", "", "probe by running this `command` in /bin/sh, which must exit 0")
	flags.DurationVar(&probe.InitialDelay, "probeInitialDelay", 0, "wait before the first probe")
	flags.DurationVar(&probe.Period, "probePeriod", 10*time.Second, "time between probes")
	flags.DurationVar(&probe.Timeout, "probeTimeout", time.Second, "time that one probe may take")
	flags.IntVar(&probe.SuccessThreshold, "probeSuccessThreshold", 1, "passes in a row that register the workload")
	flags.IntVar(&probe.FailureThreshold, "probeFailureThreshold", 3, "failures in a row that deregister it")
}

func newAgentWaitCommand() *cobra.Command {
	var (
		url     string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until the agent is ready",
		Long: `Wait until the agent's readiness probe passes. If it has not after --timeout,
exit 1 with the last cause.

As the postStart hook of a pod's first container, it holds back the other
containers until their bootstrap file is usable.`,
		Example: `  pilotd agent wait --timeout 30s && exec ./my-server`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return errors.New("--timeout must be positive")
			}
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("waited %s", timeout))
			defer cancel()
			return agent.Wait(ctx, url)
		},
	}
	cmd.Flags().StringVar(&url, "url", "http://localhost:15020"+agent.ReadyPath, "`URL` of the agent's readiness probe")
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "how long to wait")
	return cmd
}

func newAgentDrainCommand() *cobra.Command {
	var url string
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Begin a sidecar's shutdown",
		Long: `Make the agent unready, and have its Envoy ask inbound callers to go elsewhere.
The application can still call out. This cannot be undone.

It is the sidecar's preStop hook: a native sidecar gets SIGTERM only after the
application has exited.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return agent.Drain(cmd.Context(), url) },
	}
	cmd.Flags().StringVar(&url, "url", "http://127.0.0.1:15020"+agent.DrainPath, "`URL` at which the agent begins to drain")
	return cmd
}

func newAgentCopyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "copy FOLDER",
		Short: "Copy this program into a folder, for a gateway's container to run",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return copyProgram(args[0]) },
	}
}
