// Package room is the arithmetic of a waiting room, with no I/O.
//
// It works like the ticket machine of a shop. A visitor who cannot go in takes the next number, and
// keeps it in a cookie. Numbers are called in order, and a visitor who has been called comes back to
// book a turn of the rule's limit. Only that booking admits anyone, so the limit holds however
// numbers are called. Calling them at the right speed is what keeps the order and uses the rate: a
// visitor who has left books nothing, so the fewer turns are booked, the faster numbers are called.
package room

import (
	"cmp"
	"math"
	"sync"
	"time"
)

const (
	// ReadEvery is how often a busy node reads the fleet's counts, however many visitors poll it.
	ReadEvery = 250 * time.Millisecond

	// MinPoll is the soonest that a visitor is told to ask again.
	MinPoll = time.Second
	maxPoll = 30 * time.Second

	// While no turn is booked ahead, numbers are called at baseSpeed times the rate. That halves for each
	// halvingBacklog of turns that are, so it settles with 3 s booked if everyone stays and 1.5 s if half
	// leave. The backlog has to cover the time that a visitor takes to hear the call and come back.
	baseSpeed      = 4
	halvingBacklog = 1500 * time.Millisecond
	// pollSpeed is the speed that the advice on when to poll allows for.
	pollSpeed = 8
	// grace is how long newcomers leave a turn for someone who has been called.
	grace = 5 * time.Second
	// shutRate is the least that stands in for a rate of 0 in the advice on when to poll, so that
	// the front of the line notices the opening.
	shutRate = 25
)

// Counts are what the fleet shares. Each only grows, so nodes merge them by taking the larger.
type Counts struct {
	Issued  int64 // the last number given out
	Called  int64 // numbers up to this may book a turn
	Claimed int64 // the highest number that has
}

// Reading is the fleet's counts, and the state of the rule's limit.
type Reading struct {
	Counts
	Rate    float64       // visitors a second
	Spare   int64         // turns that are free now
	Backlog time.Duration // until the next one is, if none are
}

// Line is one node's view of a waiting room. It is safe for concurrent use.
type Line struct {
	mu       sync.Mutex
	last     Reading // with all that the node has learned since
	called   float64 // last.Called, with its fraction
	readAt   time.Time
	calledAt time.Time     // when the end of the line was reached
	unused   time.Duration // how long turns have lately been free while people waited

	// pollRate is the rate that the advice on when to poll goes by. After it rises, visitors are still
	// away on the old advice, so until awayUntil numbers are called no faster than that allowed for.
	pollRate, awaySpeed float64
	awayUntil           time.Time
}

// Counts returns the counts as this node knows them.
func (l *Line) Counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last.Counts
}

// IsDue reports whether it is time for another [Line.Update].
func (l *Line) IsDue(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return now.Sub(l.readAt).Abs() >= ReadEvery
}

// Learn takes in counts that are known to have been reached.
func (l *Line) Learn(c Counts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.learn(c)
}

func (l *Line) learn(c Counts) {
	l.called = max(l.called, float64(c.Called))
	l.last.Counts = Counts{max(l.last.Issued, c.Issued), int64(l.called), max(l.last.Claimed, c.Claimed)}
}

// NoteRefusal takes in that the rule's limit has just refused a newcomer, and has no turn for retryAfter.
func (l *Line) NoteRefusal(retryAfter time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last.Spare, l.last.Backlog = 0, retryAfter
}

// Update takes in a reading, and calls the numbers that are due since the last. Every node does
// that from its own last mark, so many nodes together call no faster than one.
func (l *Line) Update(r Reading, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	elapsed, before := max(now.Sub(l.readAt), 0), l.last.Counts
	if l.readAt.IsZero() {
		elapsed = 0
	}
	recent := min(elapsed, 2*ReadEvery)
	if r.Called > before.Called {
		elapsed = min(elapsed, grace) // others have been calling meanwhile, at speeds that this node did not see
	}
	switch {
	case before.Called >= before.Issued:
		l.unused = 0
	case r.Rate == 0: // there are no turns to leave unused
	case r.Backlog == 0:
		l.unused = min(l.unused+elapsed, 20*time.Minute)
	default:
		l.unused = max(l.unused-elapsed/10, 0) // slowly, so that it settles with few turns unused
	}

	speed, from := min(r.speed(l.unused), l.followRate(r, now)), l.called
	// A long gap counts only for those who were known to be waiting all through it.
	l.called = max(from+speed*recent.Seconds(), min(from+speed*elapsed.Seconds(), float64(before.Issued)))
	l.called = min(l.called, float64(max(before.Issued, r.Issued)))
	l.last.Rate, l.last.Spare, l.last.Backlog = r.Rate, r.Spare, r.Backlog
	if l.learn(r.Counts); l.last.Called > before.Called {
		l.calledAt = l.readAt.Add(seconds(min((l.called-from)/speed, now.Sub(l.readAt).Seconds())))
	}
	l.readAt = now
}

// followRate sets the advice on when to poll, and returns the top speed that passes over nobody who follows it.
func (l *Line) followRate(r Reading, now time.Time) float64 {
	old := l.pollRate
	l.pollRate = cmp.Or(r.Rate, max(old, shutRate))
	if uncalled := max(l.last.Issued, r.Issued) - l.last.Called; old > 0 && l.pollRate > old && uncalled > 0 && !now.Before(l.awayUntil) {
		l.awaySpeed, l.awayUntil = pollSpeed*old, now.Add(pollAfter(float64(uncalled)/old))
	}
	if now.Before(l.awayUntil) {
		return l.awaySpeed
	}
	return math.Inf(1)
}

// speed returns how many numbers to call in a second. If turns stay unused, most of the line has
// left. The speed then doubles quickly twice, and after that no faster than the whole line polls.
func (r Reading) speed(unused time.Duration) float64 {
	if r.Rate == 0 {
		return 0
	}
	doublings := min(unused.Seconds()/5, 2+unused.Seconds()/(2*maxPoll.Seconds()))
	halvings := r.Backlog.Seconds() / max(halvingBacklog.Seconds(), 0.5/r.Rate)
	return r.Rate * baseSpeed * math.Exp2(doublings-halvings)
}

// IsOpen reports whether a newcomer may try for a free turn. That takes an empty line, and a turn
// to spare for each visitor who was just called.
func (l *Line) IsOpen(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.last
	expected := r.Issued - r.Claimed
	return r.Called >= r.Issued && (expected <= 0 || now.Sub(l.calledAt) > grace || expected < max(r.Spare, int64(r.Rate*MinPoll.Seconds())))
}

// MayClaim reports whether a number has been called, and there is a turn within patience to book.
func (l *Line) MayClaim(number int64, patience time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return number <= l.last.Called && l.last.Rate > 0 && l.last.Backlog < patience
}

// Standing is where a visitor is in the line.
type Standing struct {
	Place int64         // 1 is next
	Wait  time.Duration // if nobody ahead leaves; 0 if the rate is
	Poll  time.Duration // when to ask again
}

// StandingOf returns the standing of a number that has booked no turn.
func (l *Line) StandingOf(number int64) Standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.last
	uncalled := float64(max(number-r.Called, 1))
	if r.Rate == 0 {
		return Standing{Place: int64(uncalled), Poll: pollAfter(uncalled / max(l.pollRate, shutRate))}
	}
	return Standing{int64(uncalled) + r.booked(), r.Backlog + seconds((uncalled-1)/r.Rate) + MinPoll, pollAfter(uncalled / r.Rate)}
}

// StandingOfTurn returns the standing of a visitor whose turn comes after wait.
func (l *Line) StandingOfTurn(wait time.Duration) Standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Standing{max(int64(math.Ceil(wait.Seconds()*l.last.Rate)), 1), wait, min(wait, maxPoll)}
}

// Length returns how many places are taken, and how long they will take to admit if nobody leaves.
func (l *Line) Length(now time.Time) (places int64, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.last
	if now.Sub(l.readAt) > 2*maxPoll { // nobody is polling
		return 0, 0
	}
	r.Backlog = max(r.Backlog-now.Sub(l.readAt), 0)
	if places = max(r.Issued-r.Called, 0) + r.booked(); r.Rate > 0 {
		wait = seconds(float64(places) / r.Rate)
	}
	return places, wait
}

// booked returns how many visitors wait for a turn that they have booked.
func (r Reading) booked() int64 {
	return min(int64(r.Backlog.Seconds()*r.Rate), r.Claimed)
}

// pollAfter takes the seconds until a number would be called at the plain rate.
func pollAfter(wait float64) time.Duration {
	return min(max(seconds(wait/pollSpeed).Truncate(time.Second), MinPoll), maxPoll)
}

// InPolls rounds a wait up to when a visitor who is told of it comes back, so that none gets in sooner by asking sooner.
func InPolls(wait time.Duration) time.Duration { return (wait + MinPoll - 1).Truncate(MinPoll) }

// seconds converts s, up to a century.
func seconds(s float64) time.Duration {
	return time.Duration(min(s, 100*365*24*60*60) * float64(time.Second))
}
