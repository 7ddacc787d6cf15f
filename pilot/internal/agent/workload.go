package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/pilot/internal/autoregistration"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// DefaultLabelsFile is where Istio's templates mount a pod's labels.
const DefaultLabelsFile = "/etc/istio/pod/labels"

// Workload is what the agent runs beside.
type Workload struct {
	bootstrap.Options
	ServiceAccount, Network string
	// Group is the WorkloadGroup to register in, if any.
	Group string
	// groupInMetadata is the one that Istio's environment names.
	groupInMetadata string
}

// Complete fills the empty fields from the environment that Istio gives its
// agent, and adds the labels found there and in labelsFile to those already set.
func (w *Workload) Complete(environ []string, labelsFile string) error {
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	var proxyConfig struct {
		DiscoveryAddress string `json:"discoveryAddress"`
	}
	if err := yaml.Unmarshal([]byte(env["PROXY_CONFIG"]), &proxyConfig); err != nil {
		return fmt.Errorf("$PROXY_CONFIG: %w", err)
	}
	labels, err := readLabels(labelsFile)
	if err != nil {
		return err
	}
	if w.Metadata, err = metadataOf(env, labels); err != nil {
		return err
	}
	maps.Copy(labels, w.Labels)
	w.Labels = labels

	hostname, _ := os.Hostname() // without one, the bootstrap's default name serves
	if env["PROXY_CONFIG"] != "" {
		// Istio's injector leaves the address out when it is the default.
		w.ServerURI = cmp.Or(w.ServerURI, proxyConfig.DiscoveryAddress, "istiod.istio-system.svc:15012")
	}
	w.ServerURI = cmp.Or(w.ServerURI, env["CA_ADDR"], "127.0.0.1"+plaintextPort)
	w.Name = cmp.Or(w.Name, env["POD_NAME"], hostname)
	w.Namespace = cmp.Or(w.Namespace, env["POD_NAMESPACE"], w.metadataText("NAMESPACE"), "default")
	w.ClusterID = cmp.Or(w.ClusterID, w.metadataText("CLUSTER_ID"), env["CLUSTER_ID"])
	w.ServiceAccount = cmp.Or(w.ServiceAccount, env["SERVICE_ACCOUNT"], w.metadataText("SERVICE_ACCOUNT"))
	w.Network = cmp.Or(w.Network, w.metadataText("NETWORK"), labels[model.NetworkLabel])
	w.groupInMetadata = w.metadataText(autoregistration.GroupKey)
	delete(w.Metadata, autoregistration.GroupKey) // The application's own streams must not register it.
	w.Locality = cmp.Or(w.Locality, bootstrap.Locality(model.ParseLocality(model.LabelledLocality(model.NewLabels(labels)))))
	// Istio's templates pass NAMESPACE.svc.SUFFIX as the domain.
	w.Domain = strings.TrimPrefix(w.Domain, w.Namespace+".svc.")
	return nil
}

func (w *Workload) metadataText(key string) (text string) {
	_ = json.Unmarshal(w.Metadata[key], &text) // what is absent or not text counts as unset
	return text
}

// metadataOf reads ISTIO_META_KEY=TEXT, and ISTIO_METAJSON_ANY=OBJECT, whose
// members become keys. ISTIO_METAJSON_LABELS is added to labels instead.
func metadataOf(env, labels map[string]string) (map[string]json.RawMessage, error) {
	metadata := map[string]json.RawMessage{}
	for name, value := range env {
		if key, ok := strings.CutPrefix(name, "ISTIO_META_"); ok && key != "" {
			metadata[key] = jsonText(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		key, ok := strings.CutPrefix(name, "ISTIO_METAJSON_")
		if !ok || env[name] == "" {
			continue
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal([]byte(env[name]), &members); err != nil {
			return nil, fmt.Errorf("$%s: want a JSON object: %w", name, err)
		}
		switch key {
		case "LABELS":
			if err := json.Unmarshal([]byte(env[name]), &labels); err != nil {
				return nil, fmt.Errorf("$%s: want a JSON object of strings: %w", name, err)
			}
		case "ANNOTATIONS":
			metadata[key] = json.RawMessage(env[name])
		default:
			maps.Copy(metadata, members)
		}
	}
	return metadata, nil
}

func jsonText(text string) json.RawMessage {
	data, _ := json.Marshal(text) // every string can be encoded
	return data
}

// readLabels reads the downward API's format: a KEY="QUOTED VALUE" per line.
func readLabels(path string) (map[string]string, error) {
	labels := map[string]string{}
	data, err := os.ReadFile(path)
	if path == "" || path == DefaultLabelsFile && errors.Is(err, fs.ErrNotExist) {
		return labels, nil
	}
	if err != nil {
		return nil, fmt.Errorf("--labelsFile: %w", err)
	}
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		key, quoted, _ := strings.Cut(line, "=")
		value, err := strconv.Unquote(quoted)
		if err != nil || key == "" {
			return nil, fmt.Errorf(`%s:%d: want KEY="VALUE", got %q`, path, i+1, line)
		}
		labels[key] = value
	}
	return labels, nil
}

// bootstrap returns the content of the workload's bootstrap file.
func (w *Workload) bootstrap() (bootstrap.Config, error) {
	options := w.Options
	options.Metadata = map[string]json.RawMessage{}
	maps.Copy(options.Metadata, w.Metadata)
	for key, text := range map[string]string{"NAME": w.Name, "SERVICE_ACCOUNT": w.ServiceAccount, "NETWORK": w.Network} {
		if text != "" {
			options.Metadata[key] = jsonText(text)
		}
	}
	return bootstrap.New(options)
}
