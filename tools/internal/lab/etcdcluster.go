package lab

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// EtcdOptions describes an etcd cluster.
type EtcdOptions struct {
	// Members is three by default.
	Members int
	// QuotaBytes is how large the database may grow before NOSPACE; see [EtcdCluster.Fill].
	QuotaBytes int
	// TLS makes the members serve TLS and demand a client certificate.
	TLS bool
	// Auth makes them demand [EtcdUser] and [EtcdPassword].
	Auth bool
}

// The account of a cluster with [EtcdOptions.Auth].
const (
	EtcdUser     = "root"
	EtcdPassword = "open sesame"
)

// EtcdCluster is a real etcd cluster whose every link a test can break.
type EtcdCluster struct {
	Members []*EtcdMember
	// Client is the test's own. It goes around the links, so no cut affects it.
	Client *clientv3.Client
	// The files that a client needs. Each is empty unless the options call for it.
	CAFile, CertFile, KeyFile, PasswordFile string

	t       T
	dataDir string
	tls     *tls.Config
}

// EtcdMember is one member of an [EtcdCluster].
type EtcdMember struct {
	// URL reaches the member through Link, and DirectURL around it.
	URL, DirectURL string
	Link           *Relay
	// Peers is the member's links to and from the other members.
	Peers Links

	t                   T
	peerURL, peerListen string
	proc                process
}

// StartEtcdCluster starts a cluster for t alone, and waits until every member serves.
func StartEtcdCluster(t T, options EtcdOptions) *EtcdCluster {
	t.Helper()
	if options.Members == 0 {
		options.Members = 3
	}
	c := &EtcdCluster{t: t, dataDir: filepath.Join(t.TempDir(), "data")}
	scheme, shared := "http://", []string{
		"--log-level=warn", "--unsafe-no-fsync", "--heartbeat-interval=50", "--election-timeout=500", "--bcrypt-cost=4",
		"--max-txn-ops=1000", fmt.Sprint("--quota-backend-bytes=", options.QuotaBytes),
	}
	if options.TLS {
		scheme, shared = "https://", append(shared, c.issueCertificates()...)
	}
	var peers, direct []string
	for i := range options.Members {
		listen := NewAddr()
		m := &EtcdMember{t: t, DirectURL: scheme + listen, Link: StartRelay(t, listen), peerURL: "http://" + NewAddr(), peerListen: NewAddr()}
		m.URL = scheme + m.Link.Addr
		c.Members, peers, direct = append(c.Members, m), append(peers, fmt.Sprintf("m%d=%s", i, m.peerURL)), append(direct, m.DirectURL)
	}
	for i, m := range c.Members {
		c.linkPeers(m)
		name := fmt.Sprint("m", i)
		m.proc = process{name: "etcd", args: append([]string{
			"--name=" + name, "--data-dir=" + filepath.Join(c.dataDir, name), "--initial-cluster=" + strings.Join(peers, ","),
			"--listen-client-urls=" + m.DirectURL, "--advertise-client-urls=" + m.URL,
			"--listen-peer-urls=http://" + m.peerListen, "--initial-advertise-peer-urls=" + m.peerURL,
		}, shared...)}
		m.proc.endWith(t)
	}
	c.Start()
	if options.Auth {
		c.enableAuth(c.connect(direct...))
	}
	c.Client = c.connect(direct...)
	return c
}

func (c *EtcdCluster) enableAuth(client *clientv3.Client) {
	ctx := c.t.Context()
	_, errUser := client.UserAdd(ctx, EtcdUser, EtcdPassword)
	_, errRole := client.UserGrantRole(ctx, EtcdUser, "root")
	_, errEnable := client.AuthEnable(ctx)
	c.PasswordFile = filepath.Join(c.t.TempDir(), "password")
	Must(c.t, errors.Join(errUser, errRole, errEnable, os.WriteFile(c.PasswordFile, []byte(EtcdPassword+"\n"), 0o600)))
}

// URLs returns each member's URL through its link.
func (c *EtcdCluster) URLs() []string {
	var urls []string
	for _, m := range c.Members {
		urls = append(urls, m.URL)
	}
	return urls
}

// Links returns the links of clients to the members.
func (c *EtcdCluster) Links() Links {
	var links Links
	for _, m := range c.Members {
		links = append(links, m.Link)
	}
	return links
}

// Flags returns --etcdEndpoints with [EtcdCluster.URLs], and the credential flags.
func (c *EtcdCluster) Flags() []string {
	return append([]string{"--etcdEndpoints=" + strings.Join(c.URLs(), ",")}, c.CredentialFlags()...)
}

// CredentialFlags returns the TLS and user flags that the cluster calls for.
func (c *EtcdCluster) CredentialFlags() []string {
	var flags []string
	if c.tls != nil {
		flags = append(flags, "--etcdCAFile="+c.CAFile, "--etcdCertFile="+c.CertFile, "--etcdKeyFile="+c.KeyFile)
	}
	if c.PasswordFile != "" {
		flags = append(flags, "--etcdUser="+EtcdUser, "--etcdPasswordFile="+c.PasswordFile)
	}
	return flags
}

// Config returns a client's configuration for the given URLs, with the cluster's credentials.
func (c *EtcdCluster) Config(urls ...string) clientv3.Config {
	config := clientv3.Config{
		Endpoints: urls, TLS: c.tls, DialTimeout: patience, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: patience,
		})},
	}
	if c.PasswordFile != "" {
		config.Username, config.Password = EtcdUser, EtcdPassword
	}
	return config
}

func (c *EtcdCluster) connect(urls ...string) *clientv3.Client {
	c.t.Helper()
	var client *clientv3.Client
	Eventually(c.t, func() (err error) {
		client, err = clientv3.New(c.Config(urls...))
		return err
	})
	c.t.Cleanup(func() { client.Close() })
	return client
}

// Start starts the members that are stopped, and waits until every member serves.
func (c *EtcdCluster) Start() {
	c.t.Helper()
	for _, m := range c.Members {
		if !m.proc.running() {
			m.Start()
		}
	}
	for _, m := range c.Members {
		client := c.connect(m.DirectURL)
		Must(c.t, m.proc.await(c.attempt(func(ctx context.Context) error {
			_, err := client.Get(ctx, "health")
			return err
		})))
	}
}

// Stop kills every member.
func (c *EtcdCluster) Stop() {
	for _, m := range c.Members {
		m.Stop()
	}
}

// Start starts a stopped member. It does not wait, since the member may lack a quorum.
func (m *EtcdMember) Start() {
	m.t.Helper()
	Must(m.t, m.proc.start())
}

// Stop kills the member.
func (m *EtcdMember) Stop() { m.proc.kill() }

// Metric is [Pilot.Metric] for a member without TLS.
func (m *EtcdMember) Metric(name string, labels ...string) float64 {
	m.t.Helper()
	_, page, err := httpGet(m.DirectURL + "/metrics")
	Must(m.t, err)
	return sumMetric(m.t, page, name, labels)
}

// attempt bounds one try at a request, which may have gone to a member that is cut off.
func (c *EtcdCluster) attempt(request func(context.Context) error) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(c.t.Context()), 2*time.Second)
		defer cancel()
		return request(ctx)
	}
}

// Leader waits until a running member says that it leads, and returns it.
func (c *EtcdCluster) Leader() (leader *EtcdMember) {
	c.t.Helper()
	Eventually(c.t, c.attempt(func(ctx context.Context) error {
		for _, m := range c.Members {
			if !m.proc.running() {
				continue
			}
			if status, err := c.Client.Status(ctx, m.DirectURL); err == nil && status.Leader == status.Header.MemberId {
				leader = m
				return nil
			}
		}
		return errors.New("etcd has no leader")
	}))
	return leader
}

// Do commits operations in one transaction, trying until that works, and returns the revision.
func (c *EtcdCluster) Do(ops ...clientv3.Op) (revision int64) {
	c.t.Helper()
	Eventually(c.t, c.attempt(func(ctx context.Context) error {
		response, err := c.Client.Txn(ctx).Then(ops...).Commit()
		if err == nil {
			revision = response.Header.Revision
		}
		return err
	}))
	return revision
}

// Compact discards all history.
func (c *EtcdCluster) Compact() {
	c.t.Helper()
	Eventually(c.t, c.attempt(func(ctx context.Context) error {
		_, err := c.Client.Compact(ctx, c.Do(clientv3.OpPut("/lab/compacted", "")), clientv3.WithCompactPhysical())
		return err
	}))
}

// Fill writes until a cluster with [EtcdOptions.QuotaBytes] raises NOSPACE.
func (c *EtcdCluster) Fill() {
	c.t.Helper()
	Eventually(c.t, c.attempt(func(ctx context.Context) error {
		_, err := c.Client.Put(ctx, "/lab/filler", strings.Repeat("x", 256<<10))
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return nil
		}
		return errors.Join(errors.New("etcd still has space"), err)
	}))
}

// Snapshot copies the data of every member, all frozen at one moment, and returns the copy's path.
func (c *EtcdCluster) Snapshot() string {
	c.t.Helper()
	signalAll := func(signal os.Signal) {
		for _, m := range c.Members {
			Must(c.t, m.proc.cmd.Process.Signal(signal))
		}
	}
	signalAll(syscall.SIGSTOP)
	defer signalAll(syscall.SIGCONT)
	snapshot := filepath.Join(c.t.TempDir(), "snapshot")
	// Unlike os.CopyFS, cp keeps the preallocated logs sparse.
	if out, err := exec.Command("cp", "-a", "--sparse=always", c.dataDir, snapshot).CombinedOutput(); err != nil {
		c.t.Fatalf("copying etcd's data: %v: %s", err, out)
	}
	return snapshot
}

// Restore restarts the cluster from a snapshot, which it uses up. The revision
// goes back and the cluster's id stays, so nothing tells a client of the restore.
func (c *EtcdCluster) Restore(snapshot string) {
	c.t.Helper()
	c.Stop()
	Must(c.t, os.RemoveAll(c.dataDir))
	Must(c.t, os.Rename(snapshot, c.dataDir))
	c.Start()
}

// Wipe restarts the cluster with no data, and with the id that it had.
func (c *EtcdCluster) Wipe() {
	c.t.Helper()
	c.Stop()
	Must(c.t, os.RemoveAll(c.dataDir))
	c.Start()
}
