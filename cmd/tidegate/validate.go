package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/policy"
)

func newValidateCommand() *cobra.Command {
	var config string
	cmd := &cobra.Command{
		Use:   "validate [FILE...]",
		Short: "Check rules files",
		Long:  "Validate reads rules files as serve would. It names the file, line and cause of each fault, and exits with 1 if there is any.",
		Example: `  tidegate validate --config rules.yaml
  tidegate validate deploy/*.yaml`,
		RunE: func(cmd *cobra.Command, files []string) (err error) {
			if config != "" {
				files = append(files, config)
			}
			if len(files) == 0 {
				return errors.New("nothing to check: give --config FILE")
			}
			for _, file := range files {
				err = errors.Join(err, validateRules(cmd.OutOrStdout(), file))
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&config, "config", "c", "", "rules `FILE`")
	return cmd
}

func validateRules(out io.Writer, file string) error {
	p, err := policy.Load(file)
	if err != nil {
		return err
	}
	count, noun := len(p.Rules()), "rules"
	if count == 1 {
		noun = "rule"
	}
	fmt.Fprintf(out, "%s: ok, %d %s\n", file, count, noun)
	return p.Close()
}
