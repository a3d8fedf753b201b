package redisstore

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// perYear refills too slowly, and its windows end too seldom, to disturb a test.
func perYear(count int64, algorithm tidegate.Algorithm) tidegate.Limit {
	return tidegate.Limit{Count: count, Per: algo.MaxPer, Algorithm: algorithm}
}

func perDay(count int64) tidegate.Limit { return tidegate.Limit{Count: count, Per: algo.Day} }

func newLimiter(t *testing.T, s *Store, limit tidegate.Limit, opts ...tidegate.Option) *tidegate.Limiter {
	t.Helper()
	l, err := tidegate.New(limit, append([]tidegate.Option{tidegate.WithName("test"), tidegate.WithStore(s)}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// tally counts decisions.
type tally struct{ allowed, degraded int64 }

// flood has each worker decide its share of n requests.
func flood(t *testing.T, workers, n int, decide func(i int) (tidegate.Decision, error)) (total tally) {
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for i := worker; i < n; i += workers {
				d, err := decide(i)
				if err != nil {
					t.Error(err)
				}
				atomic.AddInt64(&total.allowed, int64(flag(d.Allowed)))
				atomic.AddInt64(&total.degraded, int64(flag(d.Degraded)))
			}
		})
	}
	all.Wait()
	return total
}

// send makes n requests for one key at once.
func send(t *testing.T, l *tidegate.Limiter, key string, n int) tally {
	return flood(t, n, n, func(int) (tidegate.Decision, error) { return l.Allow(t.Context(), key) })
}

// remaining waits until the store answers.
func remaining(t *testing.T, l *tidegate.Limiter, key string) int64 {
	t.Helper()
	var d tidegate.Decision
	redistest.Eventually(t, "the store answers", func() bool {
		d, _ = l.Peek(t.Context(), key)
		return !d.Degraded
	})
	return d.Remaining
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func redisKey(s *Store, l *tidegate.Limiter, key string) string {
	limit, _ := algo.NewLimit(algo.Config(l.Limit()))
	return string(s.keyspace.appendKey(nil, s.pepper.addressOf(key, l.Name(), limit.Shape, key)))
}

// journal is a log that a test can read.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) option() Option { return WithLogger(slog.New(slog.NewTextHandler(j, nil))) }

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) count(text string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), text)
}

func TestFourInstancesAdmitExactlyTheLimit(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var stores [4]*Store
	for i := range stores {
		stores[i] = newStore(t, server.Client())
	}
	for _, algorithm := range algo.Algorithms {
		var limiters []*tidegate.Limiter
		for _, s := range stores {
			limiters = append(limiters, newLimiter(t, s, perYear(5, algorithm)))
		}
		got := flood(t, 100, 1000, func(i int) (tidegate.Decision, error) { return limiters[i%4].Allow(t.Context(), "key") })
		if algorithm == tidegate.LeakyBucket {
			want(t, "evenly spaced", got, tally{allowed: 1})
		} else {
			want(t, algorithm.String(), got, tally{allowed: 5})
		}
	}
}

// Whatever their order, each user gets 3 at most and the organisation exactly 50.
func TestGroupsInOneBatchAreEachAllOrNone(t *testing.T) {
	t.Parallel()
	s := newStore(t, redistest.Start(t).Client())
	for _, algorithm := range []tidegate.Algorithm{tidegate.TokenBucket, tidegate.SlidingLog} {
		limit := perDay(3)
		limit.Algorithm = algorithm
		user, org := newLimiter(t, s, limit), newLimiter(t, s, perDay(50), tidegate.WithName(algorithm.String()))
		got := flood(t, 200, 200, func(i int) (tidegate.Decision, error) {
			d, err := tidegate.Group{{Limiter: user, Key: fmt.Sprint(i % 20), Cost: 1}, {Limiter: org, Cost: 1}}.Allow(t.Context())
			return d.Decision, err
		})
		want(t, "groups", got, tally{allowed: 50})
		var left int64
		for i := range 20 {
			left += remaining(t, user, fmt.Sprint(i))
		}
		want(t, "left to the users", left, 20*3-50)
	}
}

// together runs the calls while the relay is stalled behind others, so that they queue.
func together(t *testing.T, s *Store, relay *redistest.Relay, n int, call func(i int)) {
	var all sync.WaitGroup
	relay.Stall()
	ahead, l := newLimiter(t, s, perDay(1), tidegate.WithName("ahead")), s.routes[0].Load()
	trips := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.trips
	}
	for i := range eagerTrips {
		all.Go(func() { _, _ = ahead.Allow(t.Context(), "") })
		redistest.Eventually(t, "a call is under way", func() bool { return trips() > i })
	}
	for i := range n {
		all.Go(func() { call(i) })
	}
	redistest.Eventually(t, "the calls queue", func() bool {
		return s.Stats().Waiting == n%batchDecisions && trips() == eagerTrips+n/batchDecisions
	})
	relay.Resume()
	all.Wait()
}

func TestWaitingCallsShareBoundedBatches(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	var observed atomic.Int64
	s := newStore(t, relay.Client(), WithTimeout(time.Minute), WithObserver(func(time.Duration, error) { observed.Add(1) }))
	l := newLimiter(t, s, perDay(1000))
	together(t, s, relay, 300, func(i int) {
		d, _ := l.AllowN(t.Context(), fmt.Sprint(i), int64(i+1))
		want(t, "remaining", d.Remaining, int64(999-i))
	})
	want(t, "stats", s.Stats(), Stats{Nodes: 1, Operations: eagerTrips + 300, RoundTrips: eagerTrips + 5})
	want(t, "observed", observed.Load(), eagerTrips+5)
}

func TestForeignValueFailsOnlyItsOwnDecision(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	s := newStore(t, relay.Client(), WithTimeout(time.Minute))
	s.stop() // or it would count the debts that it pays among the calls
	for _, algorithm := range algo.Algorithms {
		for _, foreign := range [][2]string{{"SET", "hello"}, {"SET", strings.Repeat("x", 33)}, {"RPUSH", "hello"}, {"SADD", "hello"}} {
			l := newLimiter(t, s, tidegate.Limit{Count: 5, Per: time.Hour, Algorithm: algorithm}, tidegate.WithName(fmt.Sprint(foreign)))
			key := redisKey(s, l, "3")
			server.Do(foreign[0], key, foreign[1])
			before := server.Do("DUMP", key)
			decide := func(i int) {
				d, _ := l.Allow(t.Context(), fmt.Sprint(i))
				want(t, fmt.Sprint(algorithm, foreign, " key ", i, " degraded"), d.Degraded, i == 3)
			}
			together(t, s, relay, 5, decide)
			decide(3)
			want(t, "the foreign value", server.Do("DUMP", key), before)
		}
	}
}

func TestKeysExpireWhenRested(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, client := newStore(t, server.Client()), server.Client()
	for _, algorithm := range algo.Algorithms {
		l := newLimiter(t, s, perYear(7, algorithm))
		before := client.Time(t.Context()).Val()
		d, _ := l.Allow(t.Context(), "key")
		after := client.Time(t.Context()).Val()
		expires := time.UnixMilli(server.Do("PEXPIRETIME", redisKey(s, l, "key")).(int64))
		if expires.Before(before.Add(d.ResetAfter)) || expires.After(after.Add(d.ResetAfter+time.Millisecond)) {
			t.Errorf("%v rests after %v but expires after %v", algorithm, d.ResetAfter, expires.Sub(before))
		}
		if algorithm == tidegate.FixedWindow {
			send(t, l, "key", 3)
			_, _ = tidegate.Group{{Limiter: l, Key: "key"}, {Limiter: l, Key: "other"}}.Allow(t.Context())
			want(t, "a fixed window's expiry", server.Do("PEXPIRETIME", redisKey(s, l, "key")), any(expires.UnixMilli()))
		}
		want(t, "reset", l.Reset(t.Context(), "key"), nil)
		if ttl := server.Do("PTTL", redisKey(s, l, "key")).(int64); ttl > 1 || ttl == -1 {
			t.Errorf("%v has a PTTL of %d after a reset", algorithm, ttl)
		}
	}
}

func TestExpiryIsRoundedUp(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newStore(t, server.Client())
	// The server's clock is told a time ahead of its own, and the expiry is left in place.
	const instant = 4_000_000_000_000
	s.stop()
	s.limitScript = newScript(strings.Replace(limitSource(), "call('TIME')", fmt.Sprintf("{%d, 0}", instant/1000), 1))
	l := newLimiter(t, s, tidegate.Limit{Count: 3, Per: time.Second, Burst: 1})
	want(t, "10 calls in one instant", send(t, l, "key", 10), tally{allowed: 1})
	want(t, "expiry", server.Do("PEXPIRETIME", redisKey(s, l, "key")), any(int64(instant+334)))
}

// A node's own clock matters only in choosing which calendar edges to send.
func TestClientClocksChangeNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	zone := time.FixedZone("east", 5*3600+1800)
	year, month, _ := time.Now().In(zone).Date()
	for i, skew := range []time.Duration{0, 30 * time.Second, -30 * time.Second, 40 * algo.Day, -40 * algo.Day} {
		s := newStore(t, server.Client())
		s.calendars.now = func() time.Time { return time.Now().Add(skew) }
		l := newLimiter(t, s, tidegate.Limit{Count: 10, Per: algo.Month, Algorithm: tidegate.FixedWindow, Zone: zone})
		send(t, l, "shared", 1)
		want(t, "remaining", remaining(t, l, "shared"), int64(9-i))
		send(t, l, skew.String(), 1)
		want(t, "the month's end", server.Do("PEXPIRETIME", redisKey(s, l, skew.String())), any(time.Date(year, month+1, 1, 0, 0, 0, 0, zone).UnixMilli()))
	}
}

func TestZonesOfOneNameKeepTheirOwnWindows(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newStore(t, server.Client())
	for _, offset := range []int{3600, 5 * 3600} {
		zone, key := time.FixedZone("", offset), fmt.Sprint(offset)
		year, month, _ := time.Now().In(zone).Date()
		l := newLimiter(t, s, tidegate.Limit{Count: 10, Per: algo.Month, Algorithm: tidegate.FixedWindow, Zone: zone})
		send(t, l, key, 1)
		want(t, "the month's end", server.Do("PEXPIRETIME", redisKey(s, l, key)), any(time.Date(year, month+1, 1, 0, 0, 0, 0, zone).UnixMilli()))
	}
}

func TestWaitersOnManyNodesShareTurnsWithoutPolling(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	stores := []*Store{newStore(t, server.Client()), newStore(t, server.Client())}
	started := time.Now()
	got := flood(t, 20, 20, func(i int) (tidegate.Decision, error) {
		return newLimiter(t, stores[i%2], tidegate.Limit{Count: 50, Per: time.Second, Burst: 1}).Wait(t.Context(), "key")
	})
	want(t, "waiters", got, tally{allowed: 20})
	want(t, "operations", stores[0].Stats().Operations+stores[1].Stats().Operations, 20)
	if took := time.Since(started); took < 19*20*time.Millisecond {
		t.Errorf("20 turns at 50/s took %v", took)
	}
}

func TestKeysHideTheirOwners(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newStore(t, server.Client(), WithPrefix("shop"))
	for _, key := range []string{"ada@example.com", "", "{a}\x00\xff\r\n", strings.Repeat("long", 1<<18)} {
		l := newLimiter(t, s, perDay(2))
		want(t, "requests", send(t, l, key, 3), tally{allowed: 2})
	}
	for _, key := range server.Do("KEYS", "*").([]any) {
		if key := key.(string); !strings.HasPrefix(key, "shop:1:{") || len(key) > 40 || strings.Contains(key, "example") {
			t.Errorf("key %q", key)
		}
	}
	// The layout is a stored format: changing it needs a new formatVersion.
	want(t, "key", redisKey(s, newLimiter(t, s, perDay(2)), "ada@example.com"), "shop:1:{K7}5Aqo0PNoaENEG08uRYsu8w")
	if s.pepper.addressOf("", "a", "bc") == s.pepper.addressOf("", "ab", "c") {
		t.Error("owners run together")
	}
}

func TestSecretKeepsGuessesFromMatching(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	const key = "ada@example.com"
	s := newStore(t, server.Client(), WithPrefix("shop"), WithSecret("pepper"))
	send(t, newLimiter(t, s, perDay(5)), key, 2)
	want(t, "the same secret", remaining(t, newLimiter(t, open(t, server.URL()+"?prefix=shop&secret=pepper"), perDay(5)), key), 3)
	for _, guess := range []string{"", "salt"} {
		guesser := newStore(t, server.Client(), WithPrefix("shop"), WithSecret(guess))
		want(t, "keys found with "+guess, server.Do("EXISTS", redisKey(guesser, newLimiter(t, guesser, perDay(5)), key)), any(int64(0)))
	}
	want(t, "the stored format", redisKey(s, newLimiter(t, s, perDay(5)), key), "shop:1:{oS}uirIZd8iysyCvrq5zmiPow")
	wantRefusal(t, server.URL()+"?secret=", "secret is empty")
}

func TestNodesCountThemselves(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	first, second := newStore(t, server.Client()), newStore(t, server.Client())
	want(t, "the newcomer's count", second.Nodes(), 2)
	want(t, "another fleet's", newStore(t, server.Client(), WithPrefix("other")).Nodes(), 1)
	want(t, "a configured count", newStore(t, server.Client(), WithPrefix("third"), WithNodes(7)).Nodes(), 7)
	redistest.Eventually(t, "the first sees the second", func() bool { return first.Nodes() == 2 })
	want(t, "close", second.Close(), nil)
	want(t, "nodes in Redis", server.Do("ZCARD", first.keyspace.named("nodes")), any(int64(1)))
	want(t, "a closed store", send(t, newLimiter(t, second, perDay(9)), "key", 1).degraded, 1)
	want(t, "the caller's client", second.client.Ping(context.Background()).Err(), nil)
}
