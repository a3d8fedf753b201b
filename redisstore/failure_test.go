package redisstore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// wrapped hides a client's type, as a caller's own decorator does.
type wrapped struct{ redis.UniversalClient }

// defaultClients returns each kind of client that needs no special server, with default settings
// but for readTimeout, where 0 is the default.
func defaultClients(t *testing.T, addr string, readTimeout time.Duration) map[string]redis.UniversalClient {
	clients := map[string]redis.UniversalClient{
		"client":  redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: readTimeout}),
		"wrapped": wrapped{redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: readTimeout})},
		"ring":    redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": addr}, ReadTimeout: readTimeout}),
		"cluster": redis.NewClusterClient(&redis.ClusterOptions{ReadTimeout: readTimeout, ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
		}}),
	}
	for _, client := range clients {
		t.Cleanup(func() { _ = client.Close() })
	}
	return clients
}

func TestLostReplyIsFetchedAndChargedOnce(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	for name, client := range defaultClients(t, relay.Addr, 0) {
		s := newStore(t, client, WithTimeout(time.Minute))
		l := newLimiter(t, s, perDay(10), tidegate.WithName(name), tidegate.WithFailurePolicy(tidegate.FailAllow))
		relay.DropReply(redisKey(s, l, "alone"))
		d, _ := l.AllowN(t.Context(), "alone", 3)
		want(t, name+" decision", d, tidegate.Decision{Allowed: true, Standing: tidegate.Standing{Remaining: 7, ResetAfter: 3 * algo.Day / 10}})
		want(t, name+" remaining", remaining(t, l, "alone"), 7)

		// A plain and a patient call make a pipeline of two scripts.
		relay.DropReply(redisKey(s, l, "piped"))
		together(t, s, relay, 2, func(i int) {
			_, _ = []func(context.Context, string, int64) (tidegate.Decision, error){l.AllowN, l.WaitN}[i](t.Context(), "piped", 3)
		})
		want(t, name+" failures", s.Stats().Failures, 0)
		want(t, name+" remaining after a pipeline", remaining(t, l, "piped"), 4)

		// A script with many keys reads its reply key in another way.
		keys := []string{"a", "b", "c", "d", "e", "f"}
		relay.DropReply(redisKey(s, l, keys[0]))
		together(t, s, relay, len(keys), func(i int) { _, _ = l.AllowN(t.Context(), keys[i], 3) })
		want(t, name+" failures", s.Stats().Failures, 0)
		for _, key := range keys {
			want(t, name+" remaining after a batch", remaining(t, l, key), 7)
		}
	}
}

// Every timeout of go-redis's own is put off for an hour, so only the store's can end the call.
func TestTimeoutHoldsOnDefaultClients(t *testing.T) {
	t.Parallel()
	const timeout = 100 * time.Millisecond
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	defer relay.Resume() // or, after a failure, closing the store would wait for the hour
	for name, client := range defaultClients(t, relay.Addr, time.Hour) {
		s := newStore(t, client, WithTimeout(timeout))
		l := newLimiter(t, s, perDay(10))
		remaining(t, l, "key")
		s.stop()
		for pipe := range s.pipelines() {
			pipe.link = newLink(pipe.link.origin, time.Hour)
			pipe.reset()
		}
		failures := s.Stats().Failures
		relay.Stall()
		answer := make(chan tidegate.Decision, 1)
		go func() {
			d, _ := l.Allow(t.Context(), "key")
			answer <- d
		}()
		redistest.Eventually(t, name+" gives up on the server", func() bool { return len(answer) == 1 })
		want(t, name+" degraded", (<-answer).Degraded, true)
		want(t, name+" trips that timed out", s.Stats().Failures-failures, 1)
		relay.Resume()

		later := time.Now().Add(time.Minute)
		trip, _ := s.deadlines.start(later)
		deadline, _ := trip.Deadline()
		want(t, name+" time given to a trip", deadline.Sub(later), timeout)
	}
}

func TestBreakerOpensThoughEveryCallerLeavesFirst(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newStore(t, server.Client(), WithTimeout(300*time.Millisecond))
	l := newLimiter(t, s, perDay(10))
	s.stop() // so that only callers can open it
	server.Freeze()
	redistest.Eventually(t, "a caller gets a decision", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		d, err := l.Allow(ctx, "key")
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		return d.Degraded
	})
}

// It counts the process's goroutines, so it runs alone.
func TestFrozenServerUnderLoad(t *testing.T) {
	server, log := redistest.Start(t), new(journal)
	s := newStore(t, server.Client(), WithTimeout(300*time.Millisecond), log.option())
	l := newLimiter(t, s, perDay(10))
	want(t, "before", send(t, l, "spent", 10), tally{allowed: 10})
	goroutines, failures := runtime.NumGoroutine(), s.Stats().Failures

	server.Freeze()
	got := flood(t, 50, 50*200, func(int) (tidegate.Decision, error) {
		time.Sleep(5 * time.Millisecond)
		return l.Allow(t.Context(), "key")
	})
	want(t, "while frozen", got, tally{allowed: 10, degraded: 50 * 200})
	// Callers wait only for round trips, so these few timeouts are all the waiting that there was.
	if trips := s.Stats().Failures - failures; trips > failuresToTrip+eagerTrips {
		t.Errorf("callers waited for %d round trips", trips)
	}
	if stats, grown := s.Stats(), runtime.NumGoroutine()-goroutines; stats.Err == nil || stats.Operations > 300 || grown > 20 {
		t.Errorf("%+v, with %d more goroutines", stats, grown)
	}

	server.Thaw()
	want(t, "remaining", remaining(t, l, "spent"), 0)
	if connections, _ := strconv.Atoi(server.Info("connected_clients")); connections > 20 {
		t.Errorf("%d connections", connections)
	}
	want(t, "warnings", log.count("is failing"), 1)
	redistest.Eventually(t, "recovery is logged", func() bool { return log.count("answers again") == 1 })
}

// It counts the process's goroutines, so it runs alone.
func TestClosedAndDroppedStoresLeaveNothingBehind(t *testing.T) {
	server, goroutines := redistest.Start(t), runtime.NumGoroutine()
	var closed []*Store
	for i := range 110 {
		s, err := Open(server.URL() + "?timeout=10s")
		if err != nil {
			t.Fatal(err)
		}
		send(t, newLimiter(t, s, perDay(10)), "key", 4)
		if i < 100 {
			want(t, "close", errors.Join(s.Close(), s.Close()), nil)
			closed = append(closed, s) // so that the collector cannot do Close's work
		}
	}
	defer runtime.KeepAlive(closed)
	redistest.Eventually(t, "goroutines and sockets are gone", func() bool {
		runtime.GC()
		return runtime.NumGoroutine() <= goroutines+2 && server.Info("connected_clients") == "1"
	})
}

func TestChargeThatArrivesLongAfterItsCallerLeftDoesNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay, witness := redistest.StartRelay(t, server.Addr), newStore(t, server.Client())
	witness.stop()
	for _, algorithm := range []tidegate.Algorithm{tidegate.TokenBucket, tidegate.FixedWindow} {
		s := newStore(t, relay.Client(), WithTimeout(300*time.Millisecond))
		s.stop()
		l := newLimiter(t, s, perYear(10, algorithm))
		remaining(t, l, "key")
		server.Do("CONFIG", "RESETSTAT")
		relay.Stall()
		want(t, "degraded", send(t, l, "key", 1).degraded, 1)
		time.Sleep(lateness + time.Second) // with room for a slow reading of the server's clock
		relay.Resume()
		redistest.Eventually(t, "the script arrives", func() bool { return server.Info("cmdstat_evalsha") != "" })
		want(t, "remaining", remaining(t, newLimiter(t, witness, l.Limit()), "key"), 10)
	}
}

func TestServerClockThatJumpsAheadDegradesNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t, redistest.Start(t).Client())
	s.stop()
	s.whole.clock.last.Store(&reading{time.Now(), time.Now().Add(-time.Hour).UnixMicro()})
	want(t, "requests", send(t, newLimiter(t, s, perDay(10)), "key", 30), tally{allowed: 10})
}

// One round trip fits the timeout, but not the several that a new connection takes.
func TestDistantServerIsReconnected(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	s := newStore(t, relay.Client(), WithTimeout(400*time.Millisecond))
	l := newLimiter(t, s, perDay(10))
	relay.Delay(210 * time.Millisecond)
	relay.Cut()
	redistest.Eventually(t, "two callers at once are answered", func() bool { return send(t, l, "key", eagerTrips).degraded == 0 })

	s.stop() // so that only the trips themselves can connect
	relay.Cut()
	redistest.Eventually(t, "a trip finds a connection", func() bool { return s.probe(s.whole, 0, s.timeout) == nil })
}

func TestPermanentFaultBehindAnOutageIsLogged(t *testing.T) {
	t.Parallel()
	server, log := redistest.Start(t, "requirepass other"), new(journal)
	server.Kill()
	newStore(t, server.Client(), log.option())
	want(t, "warnings about the share", log.count("cannot count the fleet"), 1)
	server.Restart()
	redistest.Eventually(t, "the cause is logged", func() bool { return log.count("check the user name and password") == 1 })
}

func TestScriptFlush(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	l := newLimiter(t, newStore(t, server.Client()), perDay(10))
	send(t, l, "key", 4)
	server.Do("SCRIPT", "FLUSH")
	want(t, "after the flush", send(t, l, "key", 10), tally{allowed: 6})
}

func TestPromotionBehindOneAddress(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica, relay := primary.StartReplica(), redistest.StartRelay(t, primary.Addr)
	l := newLimiter(t, newStore(t, relay.Client()), perDay(10))
	send(t, l, "key", 4)
	primary.Replicate()
	replica.Do("REPLICAOF", "NO", "ONE")
	primary.Do("REPLICAOF", "127.0.0.1", replica.Addr[len("127.0.0.1:"):])
	relay.Redirect(replica.Addr)
	want(t, "on the old sockets", send(t, l, "key", 10), tally{allowed: 6})
}

func TestSentinelFailover(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for a failover")
	}
	t.Parallel()
	group := redistest.StartSentinel(t)
	s := open(t, group.URL())
	l := newLimiter(t, s, perDay(10))
	send(t, l, "key", 4)
	group.Primary.Replicate()
	group.Failover()
	redistest.Eventually(t, "the store moves to the new primary", func() bool {
		send(t, l, "marker", 1)
		return group.Primary.Do("DEL", redisKey(s, l, "marker")) == int64(1) && s.info(s.whole, "server")["run_id"] == group.Primary.Info("run_id")
	})
	want(t, "remaining", remaining(t, l, "key"), 6)
	wantRefusal(t, "redis+sentinel://"+group.Watcher.Addr+"/misspelt", "no primary of that name")
}

func TestFleetKeepsToTheLimitWhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var stores [4]*Store
	for i := range stores {
		stores[i] = newStore(t, server.Client(), WithTimeout(500*time.Millisecond))
	}
	for _, s := range stores {
		redistest.Eventually(t, "the nodes find each other", func() bool { return s.Nodes() == 4 })
	}
	server.Kill()
	for count, allowed := range map[int64]int64{100: 100, 2: 4} { // a share is never nothing
		var limiters []*tidegate.Limiter
		for _, s := range stores {
			limiters = append(limiters, newLimiter(t, s, perYear(count, tidegate.FixedWindow)))
		}
		got := flood(t, 100, 800, func(i int) (tidegate.Decision, error) { return limiters[i%4].Allow(t.Context(), "key") })
		want(t, "while down", got, tally{allowed, 800})
	}
}

func TestCutConnectionsLeaveNoKeyWithoutAnExpiry(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	s := newStore(t, relay.Client())
	var limiters []*tidegate.Limiter
	for _, algorithm := range algo.Algorithms {
		limiters = append(limiters, newLimiter(t, s, perYear(5, algorithm)))
	}
	redistest.Eventually(t, "enough calls are cut short", func() bool {
		flood(t, 30, 600, func(i int) (tidegate.Decision, error) {
			if i%199 == 198 {
				relay.Cut()
			}
			return limiters[i%6].Allow(t.Context(), fmt.Sprint(i))
		})
		return s.Stats().Failures >= 5 && server.Do("DBSIZE").(int64) > 100
	})
	const lasting = `for _, key in ipairs(redis.call('KEYS', '*')) do if redis.call('PTTL', key) == -1 then return key end end return ''`
	want(t, "a key without an expiry", server.Do("EVAL", lasting, 0), "")
}

func TestFullServerKeepsServingTheKeysThatItHas(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, other := newStore(t, server.Client()), newStore(t, server.Client())
	for _, algorithm := range []tidegate.Algorithm{tidegate.TokenBucket, tidegate.FixedWindow, tidegate.SlidingLog} {
		l, stranger := newLimiter(t, s, perYear(10, algorithm)), newLimiter(t, other, perYear(10, algorithm))
		send(t, l, "spent", 10)
		send(t, l, "used", 4)
		server.Do("CONFIG", "SET", "maxmemory", "1")
		want(t, "a spent key, on a node that has not met it", send(t, stranger, "spent", 5), tally{})
		want(t, "a key with some left", send(t, stranger, "used", 10), tally{allowed: 6})
		want(t, "a new key", send(t, l, "new", 2), tally{allowed: 2, degraded: 2})
		want(t, "keys added", server.Do("EXISTS", redisKey(s, l, "new")), any(int64(0)))
		d, _ := tidegate.Group{{Limiter: stranger, Key: "used"}, {Limiter: stranger, Key: "invented"}}.Allow(t.Context())
		want(t, "a spent key beside a new one", d.Allowed || d.Degraded, false)
		want(t, "reset", l.Reset(t.Context(), "spent"), nil)
		want(t, "remaining after the reset", remaining(t, l, "spent"), 10)
		server.Do("CONFIG", "SET", "maxmemory", "0")
		want(t, "remaining to the new key, once there is room", remaining(t, l, "new"), 8)
	}
}

func TestBacklogIsBounded(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newStore(t, server.Client(), WithTimeout(time.Minute))
	l := newLimiter(t, s, perDay(1000))
	group := make(tidegate.Group, 100)
	for i := range group {
		group[i] = tidegate.Charge{Limiter: l}
	}
	server.Freeze()
	defer server.Kill()
	got := flood(t, 100, 1000, func(int) (tidegate.Decision, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		d, _ := group.Allow(ctx)
		return d.Decision, nil
	})
	if waiting := s.Stats().Waiting; got.degraded == 0 || got.allowed > 0 || waiting > maxWaiting+len(group) {
		t.Errorf("%d ops wait, and of the calls that found no room: %+v", waiting, got)
	}
}
