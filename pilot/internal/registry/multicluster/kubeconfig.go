package multicluster

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

var lineNumber = regexp.MustCompile(`yaml: (line \d+):`)

// parseKubeconfig reads an untrusted kubeconfig. It opens no file and runs
// nothing, and its errors quote no credential.
//
// client-go only decodes it. Its validation opens files, and a field that a
// later version adds must have no effect until it is copied here.
func parseKubeconfig(data []byte, allowedPlugins []string) (*rest.Config, error) {
	file, err := clientcmd.Load(data)
	if err != nil {
		// The decoder's message may quote the input.
		if match := lineNumber.FindStringSubmatch(err.Error()); match != nil {
			return nil, fmt.Errorf("the kubeconfig is not valid YAML at %s", match[1])
		}
		return nil, errors.New("it is not a kubeconfig: the kind, a field's type or its base64 is wrong, or a name is repeated")
	}
	if err := checkEntries(file, allowedPlugins); err != nil {
		return nil, err
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil, fmt.Errorf("current-context %q names no context", file.CurrentContext)
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if cluster == nil {
		return nil, fmt.Errorf("the current context's cluster %q is not defined", current.Cluster)
	}
	if user == nil && current.AuthInfo != "" {
		return nil, fmt.Errorf("the current context's user %q is not defined", current.AuthInfo)
	}
	return restConfig(cluster, user)
}

// checkEntries looks at every entry, whether or not the current context uses it.
func checkEntries(file *api.Config, allowedPlugins []string) error {
	for _, name := range slices.Sorted(maps.Keys(file.Clusters)) {
		if file.Clusters[name].CertificateAuthority != "" {
			return fmt.Errorf("cluster %q: %w", name, localFileError("certificate-authority", "certificate-authority-data"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.AuthInfos)) {
		if err := checkUser(file.AuthInfos[name], allowedPlugins); err != nil {
			return fmt.Errorf("user %q: %w", name, err)
		}
	}
	return nil
}

func checkUser(user *api.AuthInfo, allowedPlugins []string) error {
	switch {
	case user.TokenFile != "":
		return localFileError("tokenFile", "token")
	case user.ClientCertificate != "":
		return localFileError("client-certificate", "client-certificate-data")
	case user.ClientKey != "":
		return localFileError("client-key", "client-key-data")
	case user.AuthProvider != nil:
		return fmt.Errorf("auth-provider would use the auth plugin %q", user.AuthProvider.Name)
	case user.Token != "" && user.Username != "":
		return errors.New("it has both a token and a username")
	case user.Exec != nil:
		return checkPlugin(user.Exec, allowedPlugins)
	}
	return nil
}

func localFileError(field, inline string) error {
	return fmt.Errorf("%s would read a local file (use %s)", field, inline)
}

// restConfig takes entries that have been checked. user may be nil.
func restConfig(cluster *api.Cluster, user *api.AuthInfo) (*rest.Config, error) {
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Host == "" || server.User != nil || server.Scheme != "https" && server.Scheme != "http" {
		return nil, errors.New("server is not a URL of the form https://HOST:PORT")
	}
	config := &rest.Config{
		Host: cluster.Server, DisableCompression: cluster.DisableCompression,
		TLSClientConfig: rest.TLSClientConfig{
			CAData: cluster.CertificateAuthorityData, ServerName: cluster.TLSServerName, Insecure: cluster.InsecureSkipTLSVerify,
		},
	}
	if cluster.ProxyURL != "" {
		proxy, err := url.Parse(cluster.ProxyURL)
		if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
			return nil, errors.New("proxy-url is not an http, https or socks5 URL")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	// As with kubectl, credentials never travel in plaintext.
	if user != nil && server.Scheme == "https" {
		config.BearerToken, config.Username, config.Password = user.Token, user.Username, user.Password
		config.CertData, config.KeyData = user.ClientCertificateData, user.ClientKeyData
		config.Impersonate = rest.ImpersonationConfig{
			UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
		}
		if user.Exec != nil && user.Token == "" && user.Username == "" {
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return newPlugin(user.Exec, cluster, next) })
		}
	}
	if _, err := rest.TLSConfigFor(config); err != nil {
		return nil, fmt.Errorf("TLS settings: %w", err)
	}
	return config, nil
}
