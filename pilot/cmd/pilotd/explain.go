package main

import (
	"errors"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
)

// verdictError ends the command with its outcome's status. Status 1 is left for a question that could not be answered.
type verdictError struct{ report.Outcome }

func (e verdictError) Error() string { return "the call " + string(e.Outcome) }

var verdictExitCodes = map[report.Outcome]int{report.PartlyFails: 2, report.Fails: 3}

func newExplainCommand() *cobra.Command {
	var (
		options           inspectOptions
		headers           []string
		sidecar, exitCode bool
	)
	// These flags go to the server as they are, under the name of their parameter.
	parameters := map[string]*string{}
	cmd := &cobra.Command{
		Use:   "explain TARGET",
		Short: "Follow a call, and say whether it works and why not",
		Long: `Follow one call of a gRPC client, a sidecar or a gateway: the route that wins, every
endpoint or the reason that it is left out, the TLS of both sides, and the server's
authorization. It ends with a verdict, its cause, and the object and field to change.

TARGET is what the client dials, or a URL (http, https, tls or tcp). Without --as or
--sidecar, a URL is asked of the gateways. The exit status is 1 if the target does not
resolve. With --exitCode it is 0 if the call works, 2 if it partly fails, and 3 if it fails.` + portForwardHelp,
		Example: `  pilotd explain xds:///echo.shop:7070 --as shop/web-0 --path /shop.Echo/Say
  pilotd explain http://cart/items --as shop/web-0 -X POST --exitCode
  pilotd explain echo:7070 -n shop --serviceAccount web --locality us-east1/us-east1-b
  pilotd explain https://shop.example.com/cart -H 'x-canary: yes'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query := url.Values{"target": args, "header": headers, "sidecar": {strconv.FormatBool(sidecar)}}
			for name, value := range parameters {
				query.Set(name, *value)
			}
			return explain(cmd, options, query, exitCode)
		},
	}
	flags := cmd.Flags()
	parameters["pod"] = flags.String("as", "", "the calling `pod`, as NAME, NAMESPACE/NAME or NAME.NAMESPACE")
	parameters["namespace"] = flags.StringP("namespace", "n", "", `the client's namespace (default "default")`)
	parameters["locality"] = flags.String("locality", "", "the client's `REGION/ZONE`, without --as")
	parameters["labels"] = flags.String("labels", "", "the client's labels as `KEY=VALUE,...`, without --as")
	parameters["serviceAccount"] = flags.String("serviceAccount", "", `the client's service account, without --as (default "default")`)
	parameters["cluster"] = flags.String("clusterID", "", "the client's cluster (default: the server's)")
	parameters["gateway"] = flags.String("gateway", "", "the Gateway to ask about a URL, as `NAMESPACE/NAME` (default: the oldest that has a route for it)")
	parameters["path"] = flags.String("path", "", "the call's path, which for gRPC is /PACKAGE.SERVICE/METHOD (default: the URL's, else /)")
	parameters["method"] = flags.StringP("method", "X", "", "the call's method (default: POST for gRPC, else GET)")
	flags.StringArrayVarP(&headers, "header", "H", nil, "a header of the call, as `NAME: VALUE`; may be repeated")
	flags.BoolVar(&sidecar, "sidecar", false, "take the client for a sidecar; with --as, its pod tells")
	flags.BoolVar(&exitCode, "exitCode", false, "make the verdict the exit status")
	for _, described := range []string{"gateway", "locality", "labels", "serviceAccount"} {
		cmd.MarkFlagsMutuallyExclusive("as", described)
	}
	options.addFlags(cmd)
	return cmd
}

func explain(cmd *cobra.Command, options inspectOptions, query url.Values, exitCode bool) error {
	var e report.Explanation
	err := options.prepare(cmd)
	if err == nil {
		err = ask(cmd, options, options.servers[len(options.servers)-1], "explain?"+query.Encode(), &e)
	}
	judged := e.Verdict.Outcome != ""
	switch {
	case err != nil:
	case options.output == "json":
		err = report.WriteJSON(cmd.OutOrStdout(), e)
	case e.Problem == "" || exitCode && judged:
		err = e.WriteText(cmd.OutOrStdout())
	}
	switch {
	case err != nil:
		return err
	case exitCode && judged && e.Verdict.Outcome != report.Works:
		return verdictError{e.Verdict.Outcome}
	case exitCode && judged:
		return nil
	case e.Problem != "":
		return errors.New(report.Printable(e.Target + ": " + e.Problem))
	case exitCode:
		return errors.New("this server is of a release that gives no verdict")
	}
	return nil
}
