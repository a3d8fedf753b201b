package redisstore

import (
	"bytes"
	"encoding/gob"
	"errors"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// savedFor is how long a debt must still count to be worth keeping across a restart.
const savedFor = time.Minute

// savedDebts is a stored format.
type savedDebts struct {
	// Closed is set if nothing has been sent since. Otherwise no refund is made, lest it count twice.
	Closed      bool
	Limits      []savedLimit
	Corrections []savedCorrection
	Doubts      []savedDoubt

	places map[*algo.Limit]int // in Limits
}

type savedLimit struct {
	Count, Burst int64
	Per          time.Duration
	Algorithm    algo.Algorithm
	Cells        int
	Zone         string // empty if it has none
	Anchor       int    // 0 if it has none
	Formers      []savedFormer
}

type savedFormer struct {
	Shape string
	Since int64
}

type savedKey struct {
	Digest    [16]byte
	Partition int
}

// savedOp has as much of an op as it takes to correct it, or to read its answer.
type savedOp struct {
	Limit          int
	Verb           algo.Verb
	Cost           int64
	DryRun, Always bool
	Patience       time.Duration
	Receipt        algo.Receipt
	Prior          *algo.Prior
}

type savedCorrection struct {
	Keys    []savedKey
	Op      savedOp
	Expires int64 // in Unix seconds
}

// savedDoubt is a lost call that may have run. Its reply key will tell.
type savedDoubt struct {
	Keys      []savedKey
	Ops       []savedOp // without their followers
	At        time.Time
	ReplyKey  string
	Run       int64
	Plain     bool
	ReplySize int
	First     place
}

var errLastRun = errors.New("the node stopped before Redis answered")

func (s *Store) debtsName() string { return "debts/1/" + s.prefix }

// saveDebts writes the debts to the node's state, if they have changed or the store is closing.
func (s *Store) saveDebts(closing bool) error {
	saved, changes := s.debts.export(s.savedChanges, closing)
	if saved == nil {
		return nil
	}
	if err := s.writeDebts(saved); err != nil {
		return err
	}
	s.savedChanges = changes
	return nil
}

func (s *Store) writeDebts(saved *savedDebts) error {
	var data bytes.Buffer
	if len(saved.Limits) > 0 {
		if err := gob.NewEncoder(&data).Encode(saved); err != nil {
			return err
		}
	}
	return s.state.Save(s.debtsName(), data.Bytes())
}

// export returns nil if what was saved at savedChanges will do.
func (d *debts) export(savedChanges int64, closing bool) (saved *savedDebts, changes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.changes == savedChanges && (!closing || !d.pending.Load()) {
		return nil, d.changes
	}
	saved = &savedDebts{Closed: closing, places: map[*algo.Limit]int{}}
	soon := time.Now().Add(savedFor)
	save := func(c correction) {
		if c.op.Cost > 0 && (c.expires.After(soon) || c.op.Limit.Formers != nil) {
			saved.Corrections = append(saved.Corrections, savedCorrection{saveKeys(c.keys), saved.saveOp(&c.op), c.expires.Unix()})
		}
	}
	for _, c := range d.refunds {
		save(c)
	}
	for _, owed := range d.byKey {
		save(owed.correction())
	}
	for _, c := range d.lost {
		if len(c.ops) > 0 && c.hasEnded() && c.scriptCall.inDoubt() && c.scriptCall.replyKey != nil {
			saved.saveDoubt(c)
		}
	}
	return saved, d.changes
}

func saveKeys(keys []address) []savedKey {
	saved := make([]savedKey, len(keys))
	for i, key := range keys {
		saved[i] = savedKey{key.digest, key.partition}
	}
	return saved
}

func (saved *savedDebts) saveOp(op *algo.Op) savedOp {
	l := op.Limit
	place, found := saved.places[l]
	if !found {
		limit := savedLimit{Count: l.Count, Burst: min(l.Burst, l.Capacity), Per: l.Per, Algorithm: l.Algorithm, Cells: l.Cells}
		if l.Zone != nil {
			limit.Zone, limit.Anchor = l.Zone.String(), l.Anchor()
		}
		for _, former := range l.Formers {
			limit.Formers = append(limit.Formers, savedFormer{former.Shape, former.Carry.Since})
		}
		place = len(saved.Limits)
		saved.Limits, saved.places[l] = append(saved.Limits, limit), place
	}
	return savedOp{place, op.Verb, op.Cost, op.DryRun, op.Always, op.Patience, op.Receipt, op.Prior}
}

func (saved *savedDebts) saveDoubt(c lostCall) {
	sc := c.scriptCall
	name, _ := sc.replyKey.name.(string)
	doubt := savedDoubt{saveKeys(c.keys), nil, c.at, name, sc.run, sc.plain, sc.replySize, c.first}
	for _, op := range c.ops {
		if op.Verb != algo.Follow {
			doubt.Ops = append(doubt.Ops, saved.saveOp(&op.Op))
		}
	}
	saved.Doubts = append(saved.Doubts, doubt)
}

// loadDebts takes over what the node's last run left unpaid.
func (s *Store) loadDebts() error {
	data, err := s.state.Load(s.debtsName())
	if err != nil || data == nil {
		return err
	}
	var saved savedDebts
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&saved); err != nil {
		return err
	}
	limits := make([]*algo.Limit, len(saved.Limits))
	for i, l := range saved.Limits {
		if limits[i], err = l.load(); err != nil {
			return err
		}
	}
	mayRefund := saved.Closed
	if saved.Closed = false; mayRefund {
		mayRefund = s.writeDebts(&saved) == nil // in case this run crashes
	}
	for _, c := range saved.Corrections {
		if mayRefund || !givesBack(c.Op.Verb) {
			s.debts.postpone(correction{loadKeys(c.Keys), c.Op.load(limits), time.Unix(c.Expires, 0)})
		}
	}
	for _, doubt := range saved.Doubts {
		c := doubt.load(limits)
		if !mayRefund {
			c = c.chargesOnly()
		}
		s.debts.follow(c)
	}
	return nil
}

func (l savedLimit) load() (limit *algo.Limit, err error) {
	config := algo.Config{Count: l.Count, Burst: l.Burst, Per: l.Per, Algorithm: l.Algorithm, Cells: l.Cells}
	if l.Zone != "" {
		if config.Zone, err = time.LoadLocation(l.Zone); err != nil {
			return nil, err
		}
	}
	if limit, err = algo.NewLimit(config); err != nil {
		return nil, err
	}
	limit = limit.Anchored(max(l.Anchor, 1))
	for _, former := range l.Formers {
		shape, err := algo.ParseShape(former.Shape, 1, 0)
		if err != nil {
			return nil, err
		}
		limit.Formers = append(limit.Formers, limit.Former(shape.Anchored(max(l.Anchor, 1)), former.Since))
	}
	return limit, nil
}

func loadKeys(saved []savedKey) []address {
	keys := make([]address, len(saved))
	for i, key := range saved {
		keys[i] = address{key.Digest, key.Partition}
	}
	return keys
}

func (op savedOp) load(limits []*algo.Limit) algo.Op {
	return algo.Op{
		Limit: limits[op.Limit], Verb: op.Verb, Cost: op.Cost, DryRun: op.DryRun, Always: op.Always,
		Patience: op.Patience, Receipt: op.Receipt, Prior: op.Prior,
	}
}

func (d savedDoubt) load(limits []*algo.Limit) lostCall {
	ops := make([]*store.Op, len(d.Ops))
	for i, op := range d.Ops {
		ops[i] = &store.Op{Op: op.load(limits)}
	}
	sc := &scriptCall{
		request:  request{err: errLastRun, mayHaveRun: true},
		replyKey: &replyKey{name: d.ReplyKey, inherited: true}, run: d.Run, plain: d.Plain, replySize: d.ReplySize,
	}
	return lostCall{call{ops: store.WithFollowers(ops), keys: loadKeys(d.Keys), scriptCall: sc, first: d.First}, d.At}
}
