package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/ops/admin"
)

// newKeyCommand returns a command that fills in q before it runs. A rule with no key takes "".
func newKeyCommand(name, short string, q *admin.KeyQuestion, run func(*cobra.Command) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " KEY", Short: short, Args: keyAndUpTo(0),
		RunE: func(cmd *cobra.Command, args []string) error {
			q.Key = args[0]
			return run(cmd)
		},
	}
	cmd.Flags().StringVar(&q.Rule, "rule", "", "the rule's `NAME`")
	return cmd
}

func (f *adminFlags) newShowCommand() *cobra.Command {
	var q admin.KeyQuestion
	return newKeyCommand("show", "Show what a key has left, and its ban or override", &q, func(cmd *cobra.Command) error {
		return askForPage[admin.Standings](f, cmd, "/v1/keys/show", q)
	})
}

func (f *adminFlags) change(cmd *cobra.Command, path string, question any, done string) error {
	return askAdmin(f, cmd, path, question, func(c admin.Change) error {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), c.Sentence(done))
		return err
	})
}

func (f *adminFlags) newChangeCommand(name, short, path, done string) *cobra.Command {
	var q admin.KeyQuestion
	return newKeyCommand(name, short, &q, func(cmd *cobra.Command) error { return f.change(cmd, path, q, done) })
}

func (f *adminFlags) newBanCommand() *cobra.Command {
	var q admin.BanQuestion
	cmd := newKeyCommand("ban", "Refuse a key's requests for a time", &q.KeyQuestion, func(cmd *cobra.Command) error {
		if q.For == "" && q.Until.IsZero() {
			return errors.New("say how long, such as --for 1h; the deny list is for what has no end")
		}
		return f.change(cmd, "/v1/bans", q, "Banned")
	})
	cmd.Long = "Ban refuses a key under --rule or else under every rule that counts by it. An address is banned under every rule."
	registerExpiry(cmd, &q.Expiry)
	return cmd
}

func (f *adminFlags) newSetOverrideCommand() *cobra.Command {
	var q admin.OverrideQuestion
	cmd := newKeyCommand("set", "Give a key another limit under one rule, or another plan", &q.KeyQuestion, func(cmd *cobra.Command) error {
		if q.Limit = cmd.Flags().Arg(1); q.Limit != "" && q.Rule == "" {
			return errors.New("say which rule's limit to override, with --rule NAME")
		}
		return f.change(cmd, "/v1/overrides", q, "Gave "+q.Words()+" to")
	})
	cmd.Use, cmd.Args = "set KEY [LIMIT]", keyAndUpTo(1)
	cmd.Example = `  tidegate admin override set acme 500/min --rule per-tenant --for 2d
  tidegate admin override set acme --plan pro`
	cmd.Flags().Int64Var(&q.Burst, "burst", 0, "the burst to go with LIMIT")
	cmd.Flags().StringVar(&q.Plan, "plan", "", "the `PLAN` to put the key on, in place of a LIMIT")
	registerExpiry(cmd, &q.Expiry)
	return cmd
}

func registerExpiry(cmd *cobra.Command, t *admin.Expiry) {
	cmd.Flags().StringVar(&t.For, "for", "", "how long it lasts, as a `SPAN` such as 15min or 2d")
	cmd.Flags().Func("until", "when it ends, as a local `TIME` such as \"2030-01-31 18:00\", or in RFC 3339", timeFlag(&t.Until, time.Local))
	cmd.Flags().StringVar(&t.Note, "note", "", "`TEXT` for whoever finds it")
}

// timeFlag returns what reads a flag into t. A time with no offset is in zone.
func timeFlag(t *time.Time, zone *time.Location) func(string) error {
	return func(text string) (err error) {
		for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
			if *t, err = time.ParseInLocation(layout, text, zone); err == nil {
				return nil
			}
		}
		return errors.New("write it as 2030-01-31, 2030-01-31 18:00 or 2030-01-31T18:00:00Z")
	}
}
