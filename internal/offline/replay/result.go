package replay

import (
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/offline/accesslog"
	"github.com/tidegate/tidegate/internal/offline/simulate"
	"github.com/tidegate/tidegate/internal/ops/mask"
)

// Result is what would have happened. Its JSON is the command's, which docs/replay.md describes.
type Result struct {
	Requests int64 `json:"requests"`
	Allowed  int64 `json:"allowed"`
	Refused  int64 `json:"refused"`
	Skipped  int64 `json:"skipped"`
	Delayed  int64 `json:"delayed"`

	Logs []string  `json:"logs"`
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	Outcome
	Concurrency *Concurrency        `json:"concurrency,omitempty"`
	Comparison  *Comparison         `json:"comparison,omitempty"`
	Warnings    []string            `json:"warnings"`
	Unreadable  []accesslog.Problem `json:"unreadable"`

	unmasked bool
}

// Outcome is what one rules file did.
type Outcome struct {
	Config string `json:"config"`
	// Denied is how many of the refused requests were on the deny list.
	Denied         int64     `json:"denied"`
	LongestDelayMs float64   `json:"longest_delay_ms"`
	Clients        Clients   `json:"clients"`
	Rules          []Rule    `json:"rules"`
	Timeline       *Timeline `json:"timeline"`
}

// Counts is what became of some requests. The delayed are among the allowed.
type Counts struct {
	Requests int64 `json:"requests"`
	Allowed  int64 `json:"allowed"`
	Refused  int64 `json:"refused"`
	Delayed  int64 `json:"delayed"`
}

func (c *Counts) count(m mark) {
	c.Requests += int64(m & arrived / arrived)
	c.Allowed += int64(m & allowed / allowed)
	c.Refused += int64(m & refused / refused)
	c.Delayed += int64(m & delayed / delayed)
}

func (c Counts) plus(d Counts) Counts {
	return Counts{c.Requests + d.Requests, c.Allowed + d.Allowed, c.Refused + d.Refused, c.Delayed + d.Delayed}
}

// Client is an address, or one of a rule's keys.
type Client struct {
	Key string `json:"client"`
	Counts
	// Otherwise is its refusals under the other rules file, in a list of those who have more under this one.
	Otherwise int64 `json:"refused_otherwise,omitempty"`
}

// Clients counts some clients, and names those that fared worst.
type Clients struct {
	Count int64 `json:"count"`
	// Refused is how many of them had a request refused.
	Refused int64    `json:"refused"`
	Top     []Client `json:"top"`
}

// Rule is one rule's part. It counts as refused what it refused itself or, in shadow, would have.
type Rule struct {
	Name   string   `json:"name"`
	Limit  string   `json:"limit"`
	Key    []string `json:"key"`
	Shadow bool     `json:"shadow"`
	Counts
	Clients     Clients      `json:"clients"`
	Suggestions []Suggestion `json:"suggestions"`
	// NewlyRefused is set in a comparison: the rule's keys that the first file never refused.
	NewlyRefused *Clients `json:"newly_refused,omitempty"`
	// RefusedMore has those that it refused too, but less often.
	RefusedMore *Clients `json:"refused_more,omitempty"`
	// Masked says that its keys may be credentials, and are not shown.
	Masked bool `json:"masked"`

	allowances []string
}

// Concurrency sizes a limit for the interval in which the most work arrived.
type Concurrency struct {
	From    time.Time `json:"from"`
	Seconds float64   `json:"seconds"`
	*simulate.Sizing
}

// Comparison is what the proposed rules did, and to whom that makes a difference.
type Comparison struct {
	Counts
	// NewlyRefused has the addresses that only the proposed rules refuse, and Spared those that only the first do.
	NewlyRefused Clients `json:"newly_refused"`
	Spared       Clients `json:"no_longer_refused"`
	// RefusedMore has those that both refuse, and the proposed rules more often. RefusedLess is the reverse.
	RefusedMore Clients `json:"refused_more"`
	RefusedLess Clients `json:"refused_less"`
	Outcome
}

func newResult(o Options, reader *accesslog.Reader, traffic *traffic, trials []*trial) *Result {
	total, timed := trials[0].addresses, traffic.timed > 0
	r := &Result{
		Requests: total.Requests, Allowed: total.Allowed, Refused: total.Refused, Skipped: reader.Skipped, Delayed: total.Delayed,
		From: time.Unix(0, traffic.first).UTC(), To: time.Unix(0, traffic.last).UTC(),
		Outcome:     trials[0].result(o.ShowKeys, timed),
		Concurrency: traffic.concurrency(),
		Warnings:    warnings(o.Logs, reader, traffic, trials),
		Unreadable:  append([]accesslog.Problem{}, reader.Problems...),
		unmasked:    o.ShowKeys,
	}
	for _, log := range o.Logs {
		r.Logs = append(r.Logs, log.Name)
	}
	if proposed := trials[0].compared; proposed != nil {
		r.Comparison = &Comparison{
			Counts: proposed.addresses.Counts, Outcome: proposed.result(o.ShowKeys, timed),
			NewlyRefused: proposed.addresses.onlyHere.result(), Spared: total.onlyHere.result(),
			RefusedMore: proposed.addresses.moreHere.result(), RefusedLess: total.moreHere.result(),
		}
		for i, rule := range proposed.rules {
			if !rule.Shadow {
				entry := &r.Comparison.Rules[i]
				entry.NewlyRefused = new(rule.keys.onlyHere.result().masked(entry.Masked))
				entry.RefusedMore = new(rule.keys.moreHere.result().masked(entry.Masked))
			}
		}
	}
	return r
}

func (t *trial) result(showKeys, timed bool) Outcome {
	o := Outcome{
		Config: t.name, Denied: t.denied, LongestDelayMs: float64(t.longest) / float64(time.Millisecond),
		Clients: t.addresses.all.result(), Rules: []Rule{}, Timeline: t.arrivals.timeline(),
	}
	for _, r := range t.rules {
		masked := !showKeys && slices.ContainsFunc(r.spec.Key, t.mayBeCredential)
		o.Rules = append(o.Rules, Rule{
			Name: r.Name, Limit: simulate.Describe(r.spec), Key: append([]string{}, r.Key...), Shadow: r.Shadow,
			Counts: r.keys.Counts, Clients: r.keys.all.result().masked(masked), Suggestions: r.suggestions(timed), Masked: masked,
			allowances: allowances(t.spec, r.spec),
		})
	}
	return o
}

// mayBeCredential spares two headers that access logs have in plain sight. Referer has a URL's query.
func (t *trial) mayBeCredential(name attr.Name) bool {
	return t.spec.Secret(name) && !slices.Contains([]string{"header.User-Agent", "header.X-Forwarded-For"}, name.String())
}

func (c Clients) masked(secret bool) Clients {
	for i := 0; secret && i < len(c.Top); i++ {
		c.Top[i].Key = mask.Hide(c.Top[i].Key)
	}
	return c
}
