package engine

import (
	"strconv"
	"time"

	"github.com/tidegate/tidegate/internal/algo"
)

// FailurePolicy says what a limit does while its store fails.
type FailurePolicy uint8

// The root package documents these.
const (
	FailLocal FailurePolicy = iota
	FailAllow
	FailDeny
)

// FailurePolicies has each policy under the name that files and flags use.
var FailurePolicies = map[string]FailurePolicy{"local": FailLocal, "allow": FailAllow, "deny": FailDeny}

// String returns the name that rules files use.
func (p FailurePolicy) String() string {
	for name, policy := range FailurePolicies {
		if policy == p {
			return name
		}
	}
	return strconv.Itoa(int(p))
}

// retryUnavailable is the RetryAfter of a request denied for want of a store.
const retryUnavailable = time.Second

// degrade decides a part whose store failed, each charge by its own policy.
func (b *Batch) degrade(part []*Charge, err error) {
	for _, c := range part {
		c.StoreErr = err
		c.Meter.degraded.Add(1)
		switch policy := c.Meter.OnStoreError; {
		case c.Verb == algo.Refund || c.Verb == algo.Cancel:
			c.assumeRested() // the charge is in the store, not in the fallback
		case policy == FailLocal:
			c.place = fallback
		case c.Verb == algo.Take && (policy == FailDeny || c.Limit.Count == 0):
			c.place, c.RetryAfter = nowhere, retryUnavailable
		default:
			c.assumeRested()
		}
	}
	if anyBlocks(part) {
		for _, c := range part {
			c.DryRun = c.DryRun || !c.Always
		}
	}
	b.applyInProcess(part)
}

// share is one node's part of a limit.
type share struct {
	nodes int
	limit *algo.Limit
}

// useShare restates the charge against this node's share of its limit.
func (c *Charge) useShare() {
	m := c.Meter
	s, nodes := m.share.Load(), m.Store.Nodes()
	if s == nil || s.nodes != nodes {
		s = &share{nodes, m.Limit.Scaled(1, int64(nodes))}
		m.share.Store(s)
	}
	c.Limit = s.limit
	if c.Verb == algo.Take && c.Cost <= m.Limit.Capacity {
		// What fits the whole limit must not become impossible: it takes the whole share.
		c.Cost = min(c.Cost, s.limit.Capacity)
	}
}
