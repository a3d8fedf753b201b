package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/internal/front/proxy"
	"github.com/tidegate/tidegate/internal/front/stale"
	"github.com/tidegate/tidegate/internal/listen"
	"github.com/tidegate/tidegate/policy"
)

type proxyFlags struct {
	nodeFlags
	upstream        string
	upstreamTimeout time.Duration
	jitter          time.Duration
	rewriteHost     bool
	staleMiB        uint32
	isSet           func(flag string) bool
}

func newProxyCommand() *cobra.Command {
	var flags proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy --upstream URL",
		Short: "Protect an HTTP service, with no change to its code",
		Long: `Proxy forwards the requests that the rules allow to one upstream, and refuses the rest.
It forwards every path on --listen, and serves none of Tidegate's own API there.`,
		Example: `  tidegate proxy --upstream http://127.0.0.1:3000 --limit 100/min
  tidegate proxy --upstream http://app:3000 --config rules.yaml --listen :443 --tls-cert cert.pem --tls-key key.pem`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case flags.upstream == "":
				return errors.New("give the service to protect, such as --upstream http://127.0.0.1:3000")
			case flags.upstreamTimeout < 0:
				return errors.New("--upstream-timeout cannot be negative; 0 is no limit")
			case flags.jitter < 0 || flags.jitter > 0 && !flags.outbound:
				return errors.New("--jitter goes with --outbound, and cannot be negative")
			case flags.staleMiB == 0:
				return errors.New("--stale-cache-mib must be at least 1; the cache takes no memory unless a rule has a stale fallback")
			}
			flags.isSet = cmd.Flags().Changed
			return runNode(cmd, &flags.nodeFlags, flags.listenProxy)
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.upstream, "upstream", "", "`URL` of the service to protect")
	set.DurationVar(&flags.upstreamTimeout, "upstream-timeout", time.Minute, "how long the upstream may take to begin its answer; 0 for no limit")
	set.BoolVar(&flags.rewriteHost, "rewrite-host", false, "send the upstream's own name as Host, instead of the client's")
	set.BoolVar(&flags.outbound, "outbound", false, "the upstream is a provider with a quota: make requests wait for it, and pause when it says")
	set.DurationVar(&flags.jitter, "jitter", 0, "with --outbound, how much longer one request may take than another to arrive (default a thirtieth of the period, from 10ms to 1s)")
	set.Uint32Var(&flags.staleMiB, "stale-cache-mib", stale.DefaultBytes>>20, "`MiB` of responses kept for stale fallbacks")
	flags.register(set)
	return cmd
}

func (f *proxyFlags) listenProxy(n *node) error {
	switch {
	case f.config == "" && f.limit == "":
		return errors.New("--envoy-config limits only Envoy's calls: for the proxy's own requests, give --config FILE or --limit")
	case n.apiToken != nil && n.envoy == nil:
		n.log.Warn("--api-token guards only --grpc-listen, which is off; the proxy's --listen is open to all")
	}
	upstream, err := proxy.ParseUpstream(f.upstream)
	if err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	if proxy.IsListener(upstream, f.listen) {
		return fmt.Errorf("--upstream %s is the proxy itself, which listens on %s; give the service's address, or another --listen", upstream.Host, f.listen)
	}
	if m := n.policy.Source().File.Metering; m != nil && m.LLM != nil {
		// A provider answers only to its own name, and a model may think for minutes before it does.
		f.rewriteHost = f.rewriteHost || !f.isSet("rewrite-host")
		if !f.isSet("upstream-timeout") {
			f.upstreamTimeout = 10 * time.Minute
		}
	}
	forward, err := proxy.New(proxy.Options{
		Upstream: upstream, Timeout: f.upstreamTimeout, RewriteHost: f.rewriteHost || f.outbound, Outbound: f.outbound, Jitter: f.jitter,
		Policy: n.policy, Log: n.log,
	})
	if err != nil {
		return err
	}
	opts := []httplimit.PolicyOption{httplimit.WithStaleBytes(int64(f.staleMiB) << 20), httplimit.WithTokenCounter(forward)}
	if f.xRateLimit {
		opts = append(opts, httplimit.WithXRateLimit())
	}
	if n.envoy != nil {
		// Envoy's calls share the rules and bring attributes of their own, so those that the proxy lacks are no fault.
		opts = append(opts, httplimit.WithAttributes(func(*http.Request) []policy.Attr { return nil }))
		err := n.policy.Attach(policy.FrontEnd{
			Name: "the proxy", Can: ^policy.SuppliesAttributes, Excused: policy.SuppliesAttributes, Warn: policy.LogGaps(n.log),
			Advice: map[policy.Ability]string{policy.SuppliesAttributes: "for its own requests, a match on it never holds and a key falls back to the address"},
		})
		if err != nil {
			return err
		}
	}
	limit, err := httplimit.FromPolicy(n.policy, opts...)
	if err != nil {
		return err
	}
	return n.listenHTTP("proxy", forward.StopLoops(proxy.ReadSmallBodies(limit(forward))), listen.HTTPOptions{Streaming: true})
}
