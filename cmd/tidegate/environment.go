package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// variableFor returns the environment variable that stands for a flag.
func variableFor(flag *pflag.Flag) string {
	return "TIDEGATE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// readEnvironment sets each flag that the command line left out from its variable.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableFor(flag))
		if flag.Changed || value == "" || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if invalid := flags.Set(flag.Name, value); invalid != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", variableFor(flag), invalid))
		}
	})
	return err
}

// documentEnvironment names each flag's variable in the help of cmd and its subcommands.
func documentEnvironment(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variableFor(flag) + "]" })
	for _, sub := range cmd.Commands() {
		documentEnvironment(sub)
	}
}
