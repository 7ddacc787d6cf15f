package lab

import "sync"

// Etcd is a real single-member etcd.
type Etcd struct {
	// URL is where clients reach it.
	URL  string
	proc process
}

// StartEtcd starts an etcd for t alone.
func StartEtcd(t T) *Etcd {
	t.Helper()
	e := newEtcd(t.TempDir())
	e.proc.endWith(t)
	e.Start(t)
	return e
}

// sharedEtcd is under every API server, each with a key prefix of its own.
var sharedEtcd = sync.OnceValues(func() (*Etcd, error) {
	// It is never restarted, so it need not wait for the disk.
	e := newEtcd(provided("etcd-data"))
	e.proc.args = append(e.proc.args, "--unsafe-no-fsync")
	return e, e.start()
})

func newEtcd(dir string) *Etcd {
	client, peer := "http://"+NewAddr(), "http://"+NewAddr()
	return &Etcd{URL: client, proc: process{name: "etcd", args: []string{
		"--data-dir=" + dir,
		"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		"--log-level=warn",
	}}}
}

func (e *Etcd) start() error {
	if err := e.proc.start(); err != nil {
		return err
	}
	return e.proc.await(func() error { return httpOK(e.URL + "/health") })
}

// Start starts a stopped etcd with its data and address, and waits until it is healthy.
func (e *Etcd) Start(t T) {
	t.Helper()
	Must(t, e.start())
}

// Stop kills etcd.
func (e *Etcd) Stop() { e.proc.kill() }
