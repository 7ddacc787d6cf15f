package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
)

const portForwardHelp = `

It asks one replica's monitoring port. In Kubernetes, first run:
  kubectl -n istio-system port-forward deploy/istiod-pilotd 15014`

// inspectOptions holds the flags of the commands that ask a running server.
type inspectOptions struct {
	server, output string
}

func (o *inspectOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.server, "server", "127.0.0.1:15014", "`address` or URL of pilotd's monitoring port")
	cmd.Flags().StringVarP(&o.output, "output", "o", "text", "`format`: text or json")
}

// ask decodes the server's answer into answer.
func ask[T any](cmd *cobra.Command, o inspectOptions, page string, answer *T) error {
	if o.output != "text" && o.output != "json" {
		return fmt.Errorf("--output %q is neither text nor json", o.output)
	}
	base := strings.TrimSuffix(o.server, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, base+"/debug/"+page, nil)
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach pilotd at %s: %w (is the port-forward running?)", o.server, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		return fmt.Errorf("%s answered %d: %s", o.server, response.StatusCode, report.Printable(strings.TrimSpace(string(cause))))
	}
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
		return fmt.Errorf("%s did not answer as pilotd's monitoring port does: %w", o.server, err)
	}
	return nil
}

func newStatusCommand() *cobra.Command {
	var options inspectOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running server's sources, troubled clients and findings",
		Long:  "Show the health of each source, the clients that are behind or have rejected\nsomething, and the findings." + portForwardHelp,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var status report.Status
			if err := ask(cmd, options, "status", &status); err != nil {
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

func newExplainCommand() *cobra.Command {
	var (
		options                                   inspectOptions
		pod, namespace, locality, labels, cluster string
		gateway, method                           string
		headers                                   []string
		sidecar                                   bool
	)
	cmd := &cobra.Command{
		Use:   "explain TARGET",
		Short: "Show where a client's calls to a target go, and why",
		Long: "Show the rules that win and lose for a gRPC client or a sidecar, its routes and\n" +
			"clusters, and every endpoint with its priority and weight or the reason that it is left out.\n" +
			"For a URL (http, https, tls or tcp), show the gateway, listener and route that take it.\n" +
			"Exit with status 1 if the target does not resolve." + portForwardHelp,
		Example: `  pilotd explain xds:///echo.shop:7070 --as shop/web-0
  pilotd explain echo:7070 -n shop --locality us-east1/us-east1-b
  pilotd explain https://shop.example.com/cart -H 'x-canary: yes'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query := url.Values{"target": args, "pod": {pod}, "namespace": {namespace}, "locality": {locality}, "labels": {labels}, "cluster": {cluster}}
			query.Set("sidecar", strconv.FormatBool(sidecar))
			query["gateway"], query["method"], query["header"] = []string{gateway}, []string{method}, headers
			var explanation report.Explanation
			err := ask(cmd, options, "explain?"+query.Encode(), &explanation)
			switch {
			case err != nil:
			case options.output == "json":
				err = report.WriteJSON(cmd.OutOrStdout(), explanation)
			case explanation.Problem == "":
				err = explanation.WriteText(cmd.OutOrStdout())
			}
			if err == nil && explanation.Problem != "" {
				err = errors.New(report.Printable(explanation.Target + ": " + explanation.Problem))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&pod, "as", "", "the calling `pod`, as NAME, NAMESPACE/NAME or NAME.NAMESPACE")
	flags.StringVarP(&namespace, "namespace", "n", "", `the client's namespace (default "default")`)
	flags.StringVar(&locality, "locality", "", "the client's `REGION/ZONE`, without --as")
	flags.StringVar(&labels, "labels", "", "the client's labels as `KEY=VALUE,...`, without --as")
	flags.StringVar(&cluster, "clusterID", "", "the client's cluster (default: the server's)")
	flags.BoolVar(&sidecar, "sidecar", false, "take the client for a sidecar; with --as, its pod tells")
	flags.StringVar(&gateway, "gateway", "", "the Gateway to ask about a URL, as `NAMESPACE/NAME` (default: the oldest that has a route for it)")
	flags.StringVarP(&method, "method", "X", "GET", "the method of the request for a URL")
	flags.StringArrayVarP(&headers, "header", "H", nil, "a header of the request for a URL, as `NAME: VALUE`; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("as", "gateway")
	cmd.MarkFlagsMutuallyExclusive("as", "locality")
	cmd.MarkFlagsMutuallyExclusive("as", "labels")
	options.addFlags(cmd)
	return cmd
}
