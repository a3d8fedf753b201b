package memory

import (
	"cmp"
	"slices"

	"github.com/tidegate/tidegate/internal/algo"
)

// Group applies ops on any ledgers as one atomic step. The zero value is ready
// and can be reused, after which it does not allocate.
type Group struct {
	keys  []*heldKey // distinct; those past the length are kept for reuse
	steps []algo.Step
}

// Add joins an op to the group.
func (p *Group) Add(g *Ledger, key string, op *algo.Op) {
	p.steps = append(p.steps, algo.Step{Op: op, Entry: &p.key(g, g.hash(key)).entry})
}

func (p *Group) key(g *Ledger, hash uint64) *heldKey {
	for _, k := range p.keys {
		if k.hash == hash && k.ledger == g {
			return k
		}
	}
	n := len(p.keys)
	if p.keys = slices.Grow(p.keys, 1)[:n+1]; p.keys[n] == nil {
		p.keys[n] = new(heldKey)
	}
	p.keys[n].ledger, p.keys[n].hash = g, hash
	return p.keys[n]
}

// Apply decides the ops added since the last call. Their ledgers must share a clock.
func (p *Group) Apply() {
	if len(p.keys) == 0 {
		return
	}
	slices.SortFunc(p.keys, func(a, b *heldKey) int {
		if a.ledger != b.ledger {
			return cmp.Compare(a.ledger.order, b.ledger.order)
		}
		return cmp.Compare(a.hash, b.hash)
	})
	for !p.lock() {
		continue
	}
	now := p.keys[0].ledger.clock.now()
	algo.Apply(p.steps, now)
	for _, k := range p.keys {
		k.unlock(now)
	}
	for _, k := range p.keys {
		k.ledger.sweepIfDue(now)
	}
	p.keys, p.steps = p.keys[:0], p.steps[:0]
}

// lock takes every key or none. A rebuild waits for locked slots, so nothing
// here may wait for a rebuild while holding one.
func (p *Group) lock() bool {
	for _, k := range p.keys {
		k.locate()
	}
	for i, k := range p.keys {
		if !k.lock() {
			for _, held := range p.keys[:i] {
				held.release()
			}
			k.shard.awaitRebuild()
			return false
		}
	}
	return true
}
