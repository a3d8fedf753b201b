package overload

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"
)

// BreakerConfig describes a [Breaker]. Zero fields take their defaults.
type BreakerConfig struct {
	Failures    float64       // the share of failed and slow calls that opens it; 0.5
	Slow        time.Duration // a call that takes longer counts as failed; none
	MinRequests int           // the fewest calls in the window to judge by; 20
	Window      time.Duration // how far back calls count; 10 s
	OpenFor     time.Duration // how long it stays open before it probes; 5 s
	Probes      int           // the successes in a row that close it again; 3
}

// BreakerState is whether a breaker lets calls through.
type BreakerState uint8

// The states of a [Breaker].
const (
	Closed   = BreakerState(gobreaker.StateClosed)   // calls pass
	HalfOpen = BreakerState(gobreaker.StateHalfOpen) // a few probes pass
	Open     = BreakerState(gobreaker.StateOpen)     // nothing passes
)

func (s BreakerState) String() string { return gobreaker.State(s).String() }

// Breaker is a circuit breaker: it opens when too many calls fail or are slow,
// refuses calls for a while, and closes again once a few probes succeed.
type Breaker struct {
	cfg BreakerConfig

	mu sync.Mutex
	// The circuit hears of a call only when it ends. Told at the start, it
	// would discard the result of a call that hangs for longer than the window,
	// and a probe that never ended would keep it half-open for good.
	circuit   *gobreaker.CircuitBreaker[struct{}]
	epoch     uint64 // counts changes of state
	changed   time.Time
	probes    int // let through since the last change
	lastProbe time.Time
}

// Call is one call that a [Breaker] let through.
type Call struct {
	breaker *Breaker
	epoch   uint64
	start   time.Time
	done    bool
}

var errCallFailed = errors.New("call failed")

// NewBreaker returns a closed breaker.
func NewBreaker(cfg BreakerConfig) (*Breaker, error) {
	const windowBuckets = 10
	if !(cfg.Failures >= 0 && cfg.Failures <= 1) {
		return nil, errors.New("overload: a breaker's failure ratio must be between 0 and 1")
	}
	if min(cfg.Slow, cfg.Window, cfg.OpenFor) < 0 || min(cfg.MinRequests, cfg.Probes) < 0 {
		return nil, errors.New("overload: a breaker's counts and durations cannot be negative")
	}
	cfg.Failures = cmp.Or(cfg.Failures, 0.5)
	cfg.MinRequests = cmp.Or(cfg.MinRequests, 20)
	cfg.Window = cmp.Or(cfg.Window, 10*time.Second)
	cfg.OpenFor = cmp.Or(cfg.OpenFor, 5*time.Second)
	cfg.Probes = min(cmp.Or(cfg.Probes, 3), math.MaxInt32)

	b := &Breaker{cfg: cfg}
	b.circuit = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests:  uint32(cfg.Probes),
		Interval:     cfg.Window,
		BucketPeriod: cfg.Window / windowBuckets,
		Timeout:      max(cfg.OpenFor-1, 1), // the circuit probes only once this has passed
		ReadyToTrip: func(c gobreaker.Counts) bool {
			return int(c.Requests) >= cfg.MinRequests && float64(c.TotalFailures)/float64(c.Requests) >= cfg.Failures
		},
		OnStateChange: func(string, gobreaker.State, gobreaker.State) {
			b.epoch++
			b.changed, b.probes = time.Now(), 0
		},
	})
	return b, nil
}

// Allow lets a call through or returns a [*Refusal]. End the call with [Call.Done].
func (b *Breaker) Allow() (*Call, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	state, untilProbe := b.state()
	now := time.Now()
	switch state {
	case Open:
		return nil, refuse(BreakerOpen, untilProbe)
	case HalfOpen:
		// Probes that are still out after all of OpenFor may be streams: send another.
		if b.probes >= b.cfg.Probes && now.Sub(b.lastProbe) < b.cfg.OpenFor {
			return nil, refuse(BreakerOpen, min(defaultRetryAfter, b.cfg.OpenFor))
		}
		b.probes++
		b.lastProbe = now
	case Closed:
	}
	return &Call{breaker: b, epoch: b.epoch, start: now}, nil
}

// State reports the breaker's state and, if it is open, how long until it probes.
func (b *Breaker) State() (state BreakerState, untilProbe time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state()
}

func (b *Breaker) state() (state BreakerState, untilProbe time.Duration) {
	state = BreakerState(b.circuit.State())
	if state == Open {
		untilProbe = max(b.cfg.OpenFor-time.Since(b.changed), 1)
	}
	return state, untilProbe
}

// Done reports how the call ended. An [Ignored] call counts neither way, nor
// does one that began before the breaker last changed state. Done does nothing
// the second time, or on a nil Call.
func (c *Call) Done(outcome Outcome) { c.end(outcome, true) }

// Stream ends the call as a success however long it has taken, because its
// answer has begun and is long-lived.
func (c *Call) Stream() { c.end(Success, false) }

func (c *Call) end(outcome Outcome, timed bool) {
	if c == nil {
		return
	}
	b := c.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.done || c.epoch != b.epoch {
		return
	}
	c.done = true

	var result error
	switch {
	case outcome == Ignored:
		b.probes = max(b.probes-1, 0)
		return
	case outcome == Failed, timed && b.cfg.Slow > 0 && time.Since(c.start) > b.cfg.Slow:
		result = errCallFailed
	}
	_, _ = b.circuit.Execute(func() (struct{}, error) { return struct{}{}, result })
}
