package main

import (
	"fmt"
	"net/http"
	"os"
)

// compareUsage measures the proxy as it keeps usage, without a journal and with one, against itself with the same quota and no usage.
func (r *rig) compareUsage() error {
	upstream, err := r.start(os.Args[0], "-role", "upstream")
	if err != nil {
		return err
	}
	requests := make([][]byte, clients)
	for i := range requests {
		requests[i] = fmt.Appendf(nil, "GET /orders HTTP/1.1\r\nHost: localhost\r\nX-Tenant: tenant-%d\r\n\r\n", i)
	}
	setups := []struct{ name, usage, state string }{
		{"No usage", "false", r.Path("plain")},
		{"Usage, with no state directory", "{hash: false}", "off"},
		{"Usage, journaled and stored on disk", "{hash: false}", r.Path("billed")},
	}
	var trials []trial
	for _, s := range setups {
		rules := fmt.Sprintf("rules: [{name: monthly, key: [header.X-Tenant], limit: 1000000000/month, usage: %s}]", s.usage)
		addr, err := r.startTidegate(rules, "proxy", "--upstream", upstream, "--state", s.state)
		if err != nil {
			return err
		}
		load, err := connect(addr, requests, http.StatusOK)
		if err != nil {
			return err
		}
		trials = append(trials, load.round)
	}
	rates, ratios, err := race(trials...)
	if err != nil {
		return err
	}
	fmt.Printf("\n| The proxy, with %d keys | Requests a second | Ratio |\n|---|---|---|\n", clients)
	for i, s := range setups {
		fmt.Printf("| %s | %.0f | %.0f%% |\n", s.name, rates[i], 100*ratios[i])
	}
	return nil
}
