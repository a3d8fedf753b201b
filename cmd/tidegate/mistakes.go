package main

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidegate/tidegate/internal/decide/yamlfile"
)

// explainFlagError adds the flag that an unknown one may be a slip for.
func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if near, edits := yamlfile.Nearest(unknown.GetSpecifiedName(), names); edits <= 2 {
			err = fmt.Errorf("%w; did you mean --%s?", err, near)
		}
	}
	return fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
}

// onlyFlags is [cobra.NoArgs] for a command with no subcommands, where "unknown command" would mislead.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf("%s takes only flags, not %q; write them as --config rules.yaml or --shadow=false", cmd.Name(), args[0])
}

// onlySubcommands is [cobra.NoArgs] that says what was expected.
func onlySubcommands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return fmt.Errorf("unknown command %q for %q; %s", args[0], cmd.CommandPath(), yamlfile.Suggest(args[0], names))
}

// keyAndUpTo is [cobra.RangeArgs] that says what was expected: a key, and at most so many more arguments.
func keyAndUpTo(more int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return errors.New(`give a key, such as 203.0.113.9 or acme. For a rule that has no key, give "" and --rule NAME`)
		case len(args) > 1+more:
			return fmt.Errorf("%q is one argument too many for %s; quote a value that has spaces", args[1+more], cmd.UseLine())
		}
		return nil
	}
}

// checkAddress refuses a listener's address that is, say, a bare port or a URL.
func checkAddress(flag, addr string) error {
	if _, _, err := net.SplitHostPort(addr); addr != "" && (err != nil || strings.Contains(addr, "/")) {
		return fmt.Errorf("--%s %q is not a host and a port; write 127.0.0.1:8080, or :8080 for every interface", flag, addr)
	}
	return nil
}
