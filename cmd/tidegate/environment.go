package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const variablePrefix = "TIDEGATE_"

// variableFor returns the environment variable that stands for a flag.
func variableFor(flag *pflag.Flag) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// alternatives are flags that say one thing in two ways, so that either wins over both variables.
var alternatives = [][2]string{{"config", "limit"}, {"admin-token", "admin-token-file"}, {"api-token", "api-token-file"}}

// readEnvironment sets each flag that the command line left out from its variable.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	overruled := map[string]bool{}
	for _, pair := range alternatives {
		overruled[pair[0]], overruled[pair[1]] = flags.Changed(pair[1]), flags.Changed(pair[0])
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableFor(flag))
		if flag.Changed || overruled[flag.Name] || value == "" || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if invalid := flags.Set(flag.Name, value); invalid != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", variableFor(flag), invalid))
		}
	})
	return err
}

// serviceLink is what Kubernetes sets in every pod for a Service whose name starts with tidegate.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|PORT)(_|$)`)

// strayVariables returns the TIDEGATE_ variables that no command reads. A slip in TIDEGATE_STORE
// would otherwise leave each node with a limit of its own, and no sign of it.
func strayVariables(root *cobra.Command) (stray []string) {
	known := map[string]bool{}
	visitFlags(root, func(flag *pflag.Flag) { known[variableFor(flag)] = true })
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, variablePrefix) && !known[name] && !serviceLink.MatchString(name) {
			stray = append(stray, name)
		}
	}
	return stray
}

// documentEnvironment names each flag's variable in the help of cmd and its subcommands.
func documentEnvironment(cmd *cobra.Command) {
	visitFlags(cmd, func(flag *pflag.Flag) { flag.Usage += " [$" + variableFor(flag) + "]" })
}

func visitFlags(cmd *cobra.Command, visit func(*pflag.Flag)) {
	cmd.LocalFlags().VisitAll(visit)
	for _, sub := range cmd.Commands() {
		visitFlags(sub, visit)
	}
}
