// Command pack writes release archives, their checksums and container images.
// The same input gives the same bytes, and it needs neither Docker nor a network.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() {
	if err := newCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var links []string
	image := &cobra.Command{
		Use:   "image OUT.tar NAME:TAG BINARY",
		Short: "Write an image that runs a static Linux binary, from /" + binDir,
		Args:  cobra.ExactArgs(3),
		RunE:  func(_ *cobra.Command, args []string) error { return writeImage(args[0], args[1], args[2], links) },
	}
	image.Flags().StringArrayVar(&links, "link", nil, "another `name` for the binary")

	root := &cobra.Command{Use: "pack", SilenceErrors: true, SilenceUsage: true}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(image, &cobra.Command{
		Use:   "archive OUT.tar.gz FILE...",
		Short: "Write an archive that unpacks into a folder named after it",
		Args:  cobra.MinimumNArgs(2),
		RunE:  func(_ *cobra.Command, args []string) error { return writeArchive(args[0], args[1:]) },
	}, &cobra.Command{
		Use:   "checksums OUT FILE...",
		Short: "Write the files' checksums, for sha256sum --check in their folder",
		Args:  cobra.MinimumNArgs(2),
		RunE:  func(_ *cobra.Command, args []string) error { return writeChecksums(args[0], args[1:]) },
	})
	return root
}
