// Package etcdclient turns the etcd flags that pilotd's commands share into a client's configuration.
package etcdclient

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// PasswordEnv holds the password if no file does.
const PasswordEnv = "PILOTD_ETCD_PASSWORD"

const (
	// keepalive is the least that gRPC allows; etcd tolerates a ping every 5s.
	keepalive = 10 * time.Second
	timeout   = 5 * time.Second
)

// Options holds the flags, under the same names without "etcd".
type Options struct {
	Endpoints    []string
	CAFile       string
	CertFile     string
	KeyFile      string
	User         string
	PasswordFile string
}

// HasCredentials reports whether any TLS or user flag is set.
func (o Options) HasCredentials() bool {
	return o.hasTLSFiles() || o.User != "" || o.PasswordFile != ""
}

func (o Options) hasTLSFiles() bool { return o.CAFile != "" || o.CertFile != "" || o.KeyFile != "" }

// Config checks the options and reads the files that they name. It does not
// touch the network, but with a user clientv3.New does, and fails if etcd is down.
func (o Options) Config() (clientv3.Config, error) {
	reconnect := backoff.DefaultConfig
	// gRPC's own limit of two minutes would outlast most outages.
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, 2*time.Second
	config := clientv3.Config{
		Username:             o.User,
		DialTimeout:          timeout,
		DialKeepAliveTime:    keepalive,
		DialKeepAliveTimeout: timeout,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: timeout})},
		// Callers report failures themselves, once and with their cause.
		Logger: zap.NewNop(),
	}
	var err error
	if config.Endpoints, err = o.urls(); err != nil {
		return clientv3.Config{}, err
	}
	if config.Password, err = o.password(); err != nil {
		return clientv3.Config{}, err
	}
	if strings.HasPrefix(config.Endpoints[0], "https:") {
		if config.TLS, err = o.tlsConfig(); err != nil {
			return clientv3.Config{}, err
		}
	}
	return config, nil
}

// urls gives every endpoint its scheme. All must have the same one, since
// etcd's client applies that of the first to the rest.
func (o Options) urls() ([]string, error) {
	if len(o.Endpoints) == 0 {
		return nil, errors.New("--etcdEndpoints: no URL is given")
	}
	implied := "http://"
	if o.hasTLSFiles() {
		implied = "https://"
	}
	var urls []string
	for _, text := range o.Endpoints {
		if strings.Contains(text, "@") {
			return nil, errors.New("--etcdEndpoints: a URL must not hold a user or a password; give --etcdUser and --etcdPasswordFile")
		}
		full := strings.TrimSpace(text)
		if !strings.Contains(full, "://") {
			full = implied + full
		}
		u, err := url.Parse(full)
		switch {
		case err != nil || !namesMember(u):
			return nil, fmt.Errorf("--etcdEndpoints: %q is not a URL such as https://etcd.example.com:2379", text)
		case u.Scheme == "http" && o.hasTLSFiles():
			return nil, fmt.Errorf("--etcdEndpoints: %q is plaintext, but TLS files are given; use https://", text)
		case len(urls) > 0 && !strings.HasPrefix(urls[0], u.Scheme+":"):
			return nil, errors.New("--etcdEndpoints: http:// and https:// cannot be mixed")
		}
		urls = append(urls, u.Scheme+"://"+u.Host)
	}
	return urls, nil
}

func namesMember(u *url.URL) bool {
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return err == nil && port != 0 && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https") &&
		strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment == ""
}

func (o Options) password() (string, error) {
	switch {
	case o.User == "" && o.PasswordFile != "":
		return "", errors.New("--etcdPasswordFile needs --etcdUser")
	case o.User == "":
		return "", nil
	case strings.Contains(o.User, ":"):
		return "", errors.New("--etcdUser takes only a name; give the password in --etcdPasswordFile or $" + PasswordEnv)
	case o.PasswordFile == "" && os.Getenv(PasswordEnv) == "":
		return "", errors.New("--etcdUser needs a password, in --etcdPasswordFile or $" + PasswordEnv)
	case o.PasswordFile == "":
		return os.Getenv(PasswordEnv), nil
	}
	data, err := os.ReadFile(o.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("--etcdPasswordFile: %w", err)
	}
	password := strings.TrimRight(string(data), "\r\n")
	if password == "" {
		return "", fmt.Errorf("--etcdPasswordFile: %s is empty", o.PasswordFile)
	}
	return password, nil
}
