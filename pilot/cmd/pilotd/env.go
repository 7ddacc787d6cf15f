package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// defaultFromEnv sets a flag from a variable, unless the command line has set it.
func defaultFromEnv(cmd *cobra.Command, flag, variable string) error {
	if text := os.Getenv(variable); text != "" && !cmd.Flags().Changed(flag) {
		if err := cmd.Flags().Set(flag, text); err != nil {
			return fmt.Errorf("$%s: %w", variable, err)
		}
	}
	return nil
}
