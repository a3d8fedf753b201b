package llm

import (
	"context"
	"crypto/sha256"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/tidegate/tidegate"
)

// Which counter a model has is remembered for counterLife, and for at most maxModels models and credentials.
const counterLife, maxModels = 10 * time.Minute, 4096

// Counts is an upstream that may be asked to count prompts, with what is known of its counters.
type Counts struct {
	upstream http.Handler
	// These limit the counts asked for on behalf of one key of a rule, and of all.
	perKey, all *tidegate.Limiter
	models      models
	// runsAnyPost is set once the upstream has taken a sample for a call. Samples take turns by
	// sampling, so that this happens only once.
	runsAnyPost atomic.Bool
	sampling    chan struct{}
}

// models is what we use of otter's cache, whose generic type every importer would compile again.
type models interface {
	SetIfAbsent(modelID, *modelState) (*modelState, bool)
}

// A modelID is a digest of all that may decide which counter a call has.
type modelID [sha256.Size]byte

type modelState struct {
	found        atomic.Pointer[finding]
	failingSince atomic.Pointer[time.Time] // nil unless the last count failed
}

type finding struct {
	counter *counter // nil if there is none
	until   time.Time
}

// NewCounts returns the counts of an upstream.
//
//go:noinline
func NewCounts(upstream http.Handler) *Counts {
	cs := &Counts{upstream: upstream, sampling: make(chan struct{}, 1)}
	cs.models = otter.Must(&otter.Options[modelID, *modelState]{MaximumSize: maxModels})
	// The limits are valid.
	cs.perKey, _ = tidegate.New(tidegate.Limit{Count: 1, Per: time.Second, Burst: 20})
	cs.all, _ = tidegate.New(tidegate.Limit{Count: 20, Per: time.Second, Burst: 200})
	return cs
}

func (cs *Counts) mayAsk(ctx context.Context, key string) bool {
	d, _ := cs.perKey.Allow(ctx, key) // in memory at a cost of 1 there are no errors
	if d.Allowed {
		d, _ = cs.all.Allow(ctx, "")
	}
	return d.Allowed
}

// recall returns the model's counter, or nil if it has none, and whether that is known.
func (cs *Counts) recall(m *modelState) (k *counter, known bool) {
	if f := m.found.Load(); f != nil && time.Now().Before(f.until) {
		return f.counter, true
	}
	return nil, cs.runsAnyPost.Load()
}

func (m *modelState) remember(k *counter) { m.found.Store(&finding{k, time.Now().Add(counterLife)}) }

// fail notes that a count which began at some time has failed, and returns how long none has succeeded.
func (m *modelState) fail(began time.Time) time.Duration {
	if since := m.failingSince.Load(); since != nil {
		return time.Since(*since)
	}
	m.failingSince.Store(&began)
	return time.Since(began)
}
