package main

import (
	"github.com/spf13/cobra"

	"github.com/pilotd/pilotd/pilot/internal/etcd/etcdclient"
)

// etcdOptions holds the flags of commands that talk to etcd.
type etcdOptions struct{ etcdclient.Options }

// addFlags adds --etcdEndpoints, with the command's own help text, and the credential flags.
func (o *etcdOptions) addFlags(cmd *cobra.Command, endpointsUsage string) {
	cmd.Flags().StringSliceVar(&o.Endpoints, "etcdEndpoints", nil, endpointsUsage)
	o.addCredentialFlags(cmd)
}

func (o *etcdOptions) addCredentialFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.CAFile, "etcdCAFile", "", "PEM `file` of the authorities that sign etcd's certificates (default: the system's)")
	flags.StringVar(&o.CertFile, "etcdCertFile", "", "PEM `file` with a client certificate for etcd, read again for each connection")
	flags.StringVar(&o.KeyFile, "etcdKeyFile", "", "PEM `file` with the key of --etcdCertFile")
	flags.StringVar(&o.User, "etcdUser", "", "`name` of the etcd user")
	flags.StringVar(&o.PasswordFile, "etcdPasswordFile", "", "`file` with the password of --etcdUser (default: $"+etcdclient.PasswordEnv+" holds it)")
}
