package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
)

const portForwardHelp = `

It asks a replica's monitoring port, and that one asks the others. In Kubernetes, first run:
  kubectl -n istio-system port-forward deploy/istiod-pilotd 15014`

// inspectOptions holds the flags of the commands that ask a running server.
type inspectOptions struct {
	servers           []string
	tokenFile, output string
	token             string
}

func (o *inspectOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&o.servers, "server", []string{"127.0.0.1:15014"}, "`address` or URL of pilotd's monitoring port; status takes several")
	cmd.Flags().StringVar(&o.tokenFile, "tokenFile", "", "`file` with a token for the audience istio-ca, of an account in pilotd's namespace, or - for standard input; all but loopback need one")
	cmd.Flags().StringVarP(&o.output, "output", "o", "text", "`format`: text or json")
}

// prepare checks the flags, and reads the token.
func (o *inspectOptions) prepare(cmd *cobra.Command) (err error) {
	var token []byte
	switch {
	case o.output != "text" && o.output != "json":
		return fmt.Errorf("--output %q is neither text nor json", o.output)
	case len(o.servers) == 0:
		return errors.New("--server must not be empty")
	case o.tokenFile == "-":
		token, err = io.ReadAll(cmd.InOrStdin())
	case o.tokenFile != "":
		token, err = os.ReadFile(o.tokenFile)
	}
	if err != nil {
		return fmt.Errorf("--tokenFile: %w", err)
	}
	o.token = strings.TrimSpace(string(token))
	return nil
}

// ask decodes a server's answer into answer.
func ask[T any](cmd *cobra.Command, o inspectOptions, server, page string, answer *T) error {
	base := strings.TrimSuffix(server, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, base+"/debug/"+page, nil)
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	if o.token != "" {
		request.Header.Set("Authorization", "Bearer "+o.token)
	}
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach pilotd at %s: %w (is the port-forward running?)", server, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		return fmt.Errorf("%s answered %d: %s", server, response.StatusCode, report.Printable(strings.TrimSpace(string(cause))))
	}
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
		return fmt.Errorf("%s did not answer as pilotd's monitoring port does: %w", server, err)
	}
	return nil
}

func newStatusCommand() *cobra.Command {
	var options inspectOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the replicas, their sources, troubled clients and findings",
		Long:  "Show the health of each source, the clients that are behind or have rejected\nsomething, and the findings." + portForwardHelp,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := askStatus(cmd, options)
			if err != nil {
				return err
			}
			if options.output == "json" {
				return report.WriteJSON(cmd.OutOrStdout(), status)
			}
			return status.WriteText(cmd.OutOrStdout())
		},
	}
	options.addFlags(cmd)
	return cmd
}

// askStatus fails only if no server answers. One that does not is listed as such.
func askStatus(cmd *cobra.Command, options inspectOptions) (all report.Status, err error) {
	if err := options.prepare(cmd); err != nil {
		return all, err
	}
	var silent report.Status
	for _, server := range options.servers {
		var status report.Status
		switch failure := ask(cmd, options, server, "status", &status); {
		case failure != nil:
			silent.Replicas, err = append(silent.Replicas, report.Replica{Name: server, Address: server, Error: failure.Error()}), errors.Join(err, failure)
		case all.Version == "":
			all = status
		default:
			all.Merge(status)
		}
	}
	if len(silent.Replicas) == len(options.servers) {
		return all, err
	}
	all.Merge(silent)
	return all, nil
}
