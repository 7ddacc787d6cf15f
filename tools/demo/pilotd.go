package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// pilotd is the control plane's process.
type pilotd struct {
	grpcAddr, monitoringAddr, etcdAddr string

	terminate context.CancelFunc
	exited    chan struct{}
	log       strings.Builder // read it only after exited is closed
}

func startPilotd(ctx context.Context, binary, dataDir string) (*pilotd, error) {
	addrs, err := freeAddrs(15010, 15014, 0, 2379)
	if err != nil {
		return nil, err
	}
	p := &pilotd{grpcAddr: addrs[0], monitoringAddr: addrs[1], etcdAddr: addrs[3], exited: make(chan struct{})}
	ctx, p.terminate = context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, binary, "discovery", "--etcdEndpoints", "embedded", "--dataDir", dataDir, "--etcdAddr", p.etcdAddr,
		"--grpcAddr", p.grpcAddr, "--monitoringAddr", p.monitoringAddr, "--httpAddr", addrs[2], "--secureGRPCAddr=")
	cmd.Env = []string{} // in a pod, pilotd would otherwise join that cluster
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Start(); err != nil {
		p.terminate()
		return nil, fmt.Errorf(`start pilotd ("make build" builds it): %w`, err)
	}
	go func() {
		_ = cmd.Wait() // the log says why it ended
		close(p.exited)
	}()

	deadline := time.After(patience)
	for !ready(addrs[2]) {
		select {
		case <-p.exited:
			return nil, fmt.Errorf("pilotd exited:\n%s", p.stop())
		case <-deadline:
			return nil, fmt.Errorf("pilotd was not ready after %v:\n%s", patience, p.stop())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return p, nil
}

// stop ends pilotd, if it is running, and returns its log.
func (p *pilotd) stop() string {
	p.terminate()
	<-p.exited
	return p.log.String()
}

func ready(addr string) bool {
	client := http.Client{Timeout: time.Second}
	response, err := client.Get("http://" + addr + "/ready")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// freeAddrs returns a loopback address for each port: that port if it is free, or else any other.
func freeAddrs(ports ...int) ([]string, error) {
	var addrs []string
	for _, port := range ports {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err != nil {
			listener, err = net.Listen("tcp", "127.0.0.1:0")
		}
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until the end, so that no port is chosen twice
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}
