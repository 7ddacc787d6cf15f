package main

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/server"
	"github.com/pilotd/pilotd/pilot/internal/version"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
)

const (
	remoteTimeoutFlag = "remoteClusterTimeout"
	remoteTimeoutEnv  = "PILOT_REMOTE_CLUSTER_TIMEOUT"
)

func newDiscoveryCommand() *cobra.Command {
	var (
		options server.Options
		etcd    etcdOptions
		logging logOptions
	)
	cmd := &cobra.Command{
		Use:   "discovery",
		Short: "Run the control plane",
		Long: `Run the control plane. It needs at least one source of endpoints: a Kubernetes
cluster (the one it runs in, or --kubeconfig), a folder of Istio resources, or etcd.

An empty address turns that listener off.`,
		Example: `  # A cluster, from outside
  pilotd discovery --kubeconfig ~/.kube/config

  # ServiceEntries in files, with no Kubernetes
  pilotd discovery --configDir ./mesh

  # A whole mesh in one process: workloads register at 127.0.0.1:2379
  pilotd discovery --etcdEndpoints embedded --dataDir ./data`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := defaultFromEnv(cmd, remoteTimeoutFlag, remoteTimeoutEnv); err != nil {
				return err
			}
			options.Etcd = etcd.Options
			if cmd.Flags().Changed("etcdAddr") && !options.EmbedsEtcd() {
				return errors.New("--etcdAddr needs --etcdEndpoints=embedded")
			}
			options.HTTPSAddrGiven = cmd.Flags().Changed("httpsAddr")
			return server.Run(cmd.Context(), options, logging.logger())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "`file` that names the local cluster (default: the cluster that pilotd runs in, if any)")
	flags.StringVar(&options.ConfigDir, "configDir", "", "watched `folder` of Istio resources in YAML or JSON")
	flags.StringVar(&options.MeshConfig, "meshConfig", "", "watched `file` with Istio's MeshConfig")
	flags.StringVar(&options.NetworksConfig, "networksConfig", "", "watched `file` with Istio's MeshNetworks")
	flags.StringVarP(&options.Namespace, "namespace", "n", cmp.Or(os.Getenv("POD_NAMESPACE"), "istio-system"), "the control plane's namespace; $POD_NAMESPACE sets the default")
	flags.StringVar(&options.ClusterID, "clusterID", cmp.Or(os.Getenv("CLUSTER_ID"), "Kubernetes"), "name of the local cluster; $CLUSTER_ID sets the default")
	flags.StringVar(&options.Revision, "revision", os.Getenv("REVISION"), "`name` of this control plane in the label istio.io/rev; $REVISION sets the default, and empty means \"default\"")
	flags.StringVar(&options.Domain, "domain", "cluster.local", "DNS suffix of Kubernetes services")
	flags.StringVar(&options.GRPCAddr, "grpcAddr", "127.0.0.1:15010", "`address` for xDS in plaintext, with no authentication")
	flags.StringVar(&options.SecureGRPCAddr, "secureGRPCAddr", ":15012", "`address` for the CA and for xDS over TLS, with authentication")
	flags.StringSliceVar(&options.ServingNames, "servingNames", nil, "more DNS `names` or IP addresses for the certificate of --secureGRPCAddr")
	flags.StringVar(&options.CADir, "caDir", "", "`folder` that holds the CA, created if empty (default: the cluster's secrets, else ca in --dataDir)")
	flags.BoolVar(&options.ReplaceForeignRoots, "replaceForeignRoots", false, "overwrite each istio-ca-root-cert that holds other roots, also if no pilotd wrote it")
	flags.StringVar(&options.CAAddress, "caAddress", "", "`HOST:PORT` of an outside CA with Istio's certificate API, such as istio-csr; pilotd then signs nothing")
	flags.StringVar(&options.TLSCertFile, "tlsCertFile", "", "watched `file` with pilotd's certificate from that CA")
	flags.StringVar(&options.TLSKeyFile, "tlsKeyFile", "", "watched `file` with that certificate's key")
	flags.StringVar(&options.CACertFile, "caCertFile", "", "watched `file` with that CA's roots")
	flags.StringVar(&options.HTTPAddr, "httpAddr", ":8080", "`address` for /ready and /livez")
	flags.StringVar(&options.MonitoringAddr, "monitoringAddr", ":15014", "`address` for /metrics and /debug/")
	flags.StringVar(&options.HTTPSAddr, "httpsAddr", ":15017", "`address` for the webhooks; the default needs Kubernetes and --secureGRPCAddr")
	flags.StringVar(&options.WebhookConfigName, "webhookConfigName", "", "`name` of the mutating and validating webhook configurations whose caBundle to keep current")
	flags.StringVar(&options.AgentImage, "agentImage", "pilotd:"+version.Tag(), "`image` of the container that is added to pods")
	flags.StringVar(&options.EnvoyImage, "envoyImage", webhook.DefaultEnvoyImage, "`image` of the sidecar, with Envoy at /usr/local/bin/envoy")
	flags.StringVar(&options.DefaultTemplate, "defaultTemplate", "", "injection `template` for pods that name none, such as sidecar (default: they are not injected)")
	flags.BoolVar(&options.CNI, "cni", false, "a CNI plugin sets the capture rules of sidecar pods, whose init container then only validates them")
	flags.BoolVar(&options.ManageGateways, "manageGateways", true, "where the Gateway API is installed: create the GatewayClass pilotd, provision its Gateways, and write status")
	flags.StringVar(&options.TakeGatewayClass, "takeGatewayClass", "", "`name` of another controller's GatewayClass to serve too, such as istio once istiod is gone")
	flags.StringVar((*string)(&options.Repair), "repair", "", "`action` on pods whose istio-validation finds no capture rules: label or delete (default: none)")
	flags.StringVar(&options.DiscoveryAddress, "discoveryAddress", "", "`HOST:PORT` at which pods reach --secureGRPCAddr (default istiod.NAMESPACE.svc:15012)")
	flags.DurationVar(&options.ShutdownDrain, "shutdownDrain", 10*time.Second, "longest time over which to let clients go at shutdown")
	flags.DurationVar(&options.MaxConnectionAge, "keepaliveMaxServerConnectionAge", 0, "close each xDS connection after about this long, to even out replicas (default: never)")
	flags.DurationVar(&options.AckTimeout, "ackTimeout", 30*time.Second, "close a stream that leaves a response unanswered for this long")
	flags.DurationVar(&options.RemoteClusterTimeout, remoteTimeoutFlag, 30*time.Second, "how long a remote cluster or etcd may hold up /ready, or 0 for ever; $"+remoteTimeoutEnv+" sets the default")
	flags.DurationVar(&options.RemoteClusterExpiry, "remoteClusterExpiry", 0, "drop the endpoints of a remote cluster that has been stale for this long (default: keep them)")
	flags.StringSliceVar(&options.AllowedExecPlugins, "allowedExecPlugins", nil, "`commands` that a remote secret's kubeconfig may run, exactly as it names them")
	flags.BoolVar(&options.WriteFindings, "writeFindings", true, "write Findings as events, and to the status of Istio's objects unless istiod shares the cluster")
	flags.BoolVar(&options.AutoRegister, "autoRegister", false, "keep a WorkloadEntry for each connected VM that names a WorkloadGroup")
	flags.StringSliceVar(&options.Peers, "peers", nil, "`HOST:PORT`s of the other replicas' --secureGRPCAddr, for status; a name stands for all of its addresses (default: this pod's siblings)")
	flags.BoolVar(&options.LoadReports, "loadReports", false, "have proxyless clients report their calls, for request metrics and the service graph")
	flags.DurationVar(&options.LoadReportInterval, "loadReportInterval", 10*time.Second, "how often each client reports")
	etcd.addFlags(cmd, "`URLs` of the etcd in which workloads register, or \"embedded\" to run one in this process")
	flags.StringArrayVar(&options.EtcdServices, "etcdService", nil, "`HOST:PORT=PREFIX` serves an application's own keys under PREFIX/ as that service; repeatable")
	flags.StringVar(&options.DataDir, "dataDir", "", "`folder` for the embedded etcd's data")
	flags.StringVar(&options.EtcdAddr, "etcdAddr", "127.0.0.1:2379", "loopback `address` for the embedded etcd's clients")
	logging.addFlags(cmd)
	return cmd
}
