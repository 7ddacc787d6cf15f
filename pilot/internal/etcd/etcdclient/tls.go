package etcdclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

func (o Options) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.CAFile != "" {
		data, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--etcdCAFile: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("--etcdCAFile: %s holds no PEM certificate", o.CAFile)
		}
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		return nil, errors.New("--etcdCertFile and --etcdKeyFile must be given together")
	}
	if o.CertFile == "" {
		return config, nil
	}
	first, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--etcdCertFile %s with --etcdKeyFile %s: %w", o.CertFile, o.KeyFile, err)
	}
	var lastGood atomic.Pointer[tls.Certificate]
	lastGood.Store(&first)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		// Halfway through a rotation the two files do not match.
		if pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile); err == nil {
			lastGood.Store(&pair)
		}
		return lastGood.Load(), nil
	}
	return config, nil
}
