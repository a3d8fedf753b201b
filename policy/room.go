package policy

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/decide/room"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

const (
	// placeLife is how long a place is kept for a visitor who has stopped polling.
	placeLife = time.Hour
	// claimPatience is the furthest ahead that a visitor who has been called books a turn.
	claimPatience = time.Hour
	// claimLife is how long a claim is remembered, which is well past the life of its place unless the line stands still.
	claimLife = 3 * time.Hour
	// A session can move to this many new clients in each movesPer.
	moves, movesPer = 3, 10 * time.Minute
	// pageLoad is how long the parts of a page may go on coming before the browser has its cookie.
	pageLoad = 5 * time.Second
)

// waitingRoom is a rule's waiting room, whose workings package room describes. All that the fleet
// shares of it is charges to these meters. Those that must take effect together share the rule's shard.
type waitingRoom struct {
	*sharedLine
	cookie string // its name

	counts   *engine.Meter // has a key for each of [room.Counts], and a limit that is never reached
	places   *engine.Meter // by address
	claims   *engine.Meter // each place passes once, and so does each client of a session
	pages    *engine.Meter // each client passes once in a pageLoad
	moves    *engine.Meter // by session
	requests *engine.Meter // by session
}

// sharedLine passes from one version of the rule to the next.
type sharedLine struct {
	room.Line
	reading sync.Mutex // held while the store is asked
}

// The keys of waitingRoom.counts.
const issuedKey, calledKey, claimedKey = "issued", "called", "claimed"

func (p *Policy) equipRoom(r, old *Rule) (err error) {
	spec := r.spec.WaitingRoom
	if spec == nil || r.Shadow {
		return nil
	}
	was := cmp.Or(old.room, &waitingRoom{sharedLine: new(sharedLine)})
	meter := func(name string, config algo.Config, onError engine.FailurePolicy, previous *engine.Meter) (m *engine.Meter) {
		var limit *algo.Limit
		if err == nil {
			limit, err = algo.NewLimit(config)
		}
		if err == nil {
			m, err = p.meterFor(limit, engine.Options{Name: r.storedAs + "/" + name, Store: p.store, OnStoreError: onError}, previous)
		}
		return m
	}
	r.room = &waitingRoom{
		sharedLine: was.sharedLine,
		cookie:     "tidegate_room_" + strings.ReplaceAll(r.Name, ":", "~"),
		counts:     meter("line", algo.Config{Count: algo.MaxCount, Per: algo.MaxPer, Algorithm: algo.FixedWindow}, engine.FailDeny, was.counts),
		places:     meter("places", algo.Config{Count: spec.PerAddress, Per: placeLife}, engine.FailDeny, was.places),
		claims:     meter("claims", algo.Config{Count: 1, Per: claimLife}, engine.FailLocal, was.claims),
		pages:      meter("pages", algo.Config{Count: 1, Per: pageLoad}, engine.FailLocal, was.pages),
		moves:      meter("moves", algo.Config{Count: moves, Per: movesPer}, engine.FailLocal, was.moves),
		requests:   meter("requests", spec.Requests.Config, engine.FailLocal, was.requests),
	}
	return err
}

// read brings the line up to date, if that is due. limit is the rule's. A poll goes on with the
// last reading while another is under way, but a newcomer has to know whether there is a line.
func (w *waitingRoom) read(ctx context.Context, p *Policy, limit *engine.Meter, mustKnow bool) {
	if !w.IsDue(p.now()) {
		return
	}
	if mustKnow {
		w.reading.Lock()
	} else if !w.reading.TryLock() {
		return
	}
	defer w.reading.Unlock()
	if !w.IsDue(p.now()) {
		return
	}
	b := engine.NewBatch()
	defer b.Release()
	known := w.Counts()
	issued, called, claimed := w.raise(b, issuedKey, known.Issued), w.raise(b, calledKey, known.Called), w.raise(b, claimedKey, known.Claimed)
	turn := b.Add(limit, "", 1)
	turn.DryRun, turn.Advisory = true, true
	_ = b.Do(context.WithoutCancel(ctx)) // fails only with its context
	reading := room.Reading{Counts: room.Counts{Issued: countOf(issued), Called: countOf(called), Claimed: countOf(claimed)}}
	if !turn.Unavailable() { // otherwise nobody can be admitted, so the line stands still
		reading.Rate = float64(limit.Limit.Count) / limit.Limit.Per.Seconds()
		reading.Spare, reading.Backlog = turn.Remaining, turn.RetryAfter
	}
	w.Update(reading, p.now())
}

// raise brings one of the fleet's counts up to what this node knows. That shares its calls with the
// other nodes, and puts back what the store has lost.
func (w *waitingRoom) raise(b *engine.Batch, key string, to int64) *engine.Charge {
	c := b.Add(w.counts, key, to)
	c.Verb, c.Shard = algo.Fill, ""
	return c
}

// countOf returns 0 if the store failed.
func countOf(c *engine.Charge) int64 { return c.Limit.Count - c.Remaining }

// issue gives out the next number. It returns 0 if the address has all its places, or the store failed.
func (w *waitingRoom) issue(ctx context.Context, address string) (number int64, storeFailed bool, err error) {
	b := engine.NewBatch()
	defer b.Release()
	known := w.Counts().Issued
	place, next := b.Add(w.places, address, 1), b.Add(w.counts, issuedKey, 1)
	place.Shard, next.Shard = "", ""
	if err := b.Do(ctx); err != nil || !b.Allowed() {
		return 0, b.StoreErr() != nil, err
	}
	number = max(countOf(next), known+1) // in case the store has just lost the count
	w.Learn(room.Counts{Issued: number})
	return number, false, nil
}

// claim books a turn of the rule's limit for a place, and returns how long it is until then. If
// the place has already claimed one, as it will have for a browser's other tabs, that is the turn.
func (w *waitingRoom) claim(ctx context.Context, limit *engine.Meter, place *room.Pass) (wait time.Duration, booked bool, err error) {
	b := engine.NewBatch()
	defer b.Release()
	turn, once, back := b.Add(limit, "", 1), mark{w.claims, place.ID}.addTo(b), b.Add(w.places, place.Address, 1)
	turn.Patience, once.Patience, back.Verb = claimPatience, claimPatience, algo.Refund
	back.Shard = ""
	switch err := b.Do(ctx); {
	case err != nil:
		return 0, false, err
	case b.Allowed():
		w.Learn(room.Counts{Claimed: place.Number})
		return b.Delay(), true, nil
	}
	// The claim was booked for the time of its turn, and could be made again claimLife after that.
	return once.RetryAfter + claimPatience - claimLife, once.Refused() && !once.Unavailable(), nil
}

// move reports whether a session may be used by one more client. All the requests that the client
// sends before it has the new cookie are one move.
func (w *waitingRoom) move(ctx context.Context, session *room.Pass, client uint32) (bool, error) {
	once := mark{w.claims, fmt.Sprint(session.ID, " ", client)}
	if moved, err := once.set(ctx, w.moves, session.ID); moved || err != nil {
		return moved, err
	}
	return once.isSet(ctx)
}

// A mark is a key of a meter that lets each key pass once.
type mark struct {
	meter *engine.Meter
	key   string
}

// set reports whether the mark was not yet set, and a key of limit, if there is one, could be charged with it.
func (m mark) set(ctx context.Context, limit *engine.Meter, key string) (bool, error) {
	b := engine.NewBatch()
	defer b.Release()
	m.addTo(b)
	if limit != nil {
		b.Add(limit, key, 1).Shard = ""
	}
	err := b.Do(ctx)
	return err == nil && b.Allowed(), err
}

// isSet asks about the mark alone, since a node that remembers a refusal answers a whole batch without the store.
func (m mark) isSet(ctx context.Context) (bool, error) {
	b := engine.NewBatch()
	defer b.Release()
	c := m.addTo(b)
	c.DryRun = true
	err := b.Do(ctx)
	return c.Refused() && !c.Unavailable(), err
}

func (m mark) addTo(b *engine.Batch) *engine.Charge {
	c := b.Add(m.meter, m.key, 1)
	c.Shard = ""
	return c
}
