package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// link is a client whose calls end at their context's deadline, which by default go-redis's do not.
type link struct {
	origin, client redis.UniversalClient
	// obeys is set if the client itself keeps to the deadline. Any other is left behind on a goroutine.
	obeys bool
	// broke is when a connection was last lost.
	broke atomic.Pointer[time.Time]
}

// mending is how long after losing a connection trips are left to finish past
// their deadline. Connecting takes several round trips, which a distant server
// may never fit into the timeout, and a trip that is cut short starts it over.
const mending = 10 * time.Second

func (l *link) isMending() bool {
	broke := l.broke.Load()
	return broke != nil && time.Since(*broke) < mending
}

func newLink(client redis.UniversalClient, timeout time.Duration) *link {
	if direct, ok := client.(*redis.Client); ok {
		// The copy shares the caller's connections and hooks, but has options of its own.
		direct = direct.WithTimeout(max(timeout, startupTimeout))
		direct.Options().ContextTimeoutEnabled = true
		return &link{origin: client, client: direct, obeys: true}
	}
	return &link{origin: client, client: client}
}

// name says which server a log line is about.
func (l *link) name() string {
	if direct, ok := l.client.(*redis.Client); ok {
		return direct.Options().Addr
	}
	return "cluster"
}

// roundTrip sends each request once.
func (l *link) roundTrip(ctx context.Context, requests []*request) {
	commands := make([]redis.Cmder, len(requests))
	for i, r := range requests {
		commands[i] = once{redis.NewCmd(ctx, r.args...)}
	}
	if l.obeys && !l.isMending() {
		l.process(ctx, commands)
	} else if ctx.Err() != nil || !within(ctx, func() { l.processPastDeadline(ctx, commands) }) {
		fail(requests, errTimeout)
		return
	}
	for i, r := range requests {
		if r.reply, r.err = commands[i].(once).Result(); r.err != nil {
			if r.err = cleaned(r.err); !isReply(r.err) {
				l.broke.Store(new(time.Now()))
			}
		}
	}
}

func (l *link) processPastDeadline(ctx context.Context, commands []redis.Cmder) {
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(context.Background(), deadline.Add(startupTimeout))
	defer cancel()
	l.process(ctx, commands)
}

// process leaves any error in the commands.
func (l *link) process(ctx context.Context, commands []redis.Cmder) {
	if len(commands) == 1 {
		_ = l.client.Process(ctx, commands[0])
		return
	}
	pipeline := l.client.Pipeline()
	_ = pipeline.BatchProcess(ctx, commands...)
	_, _ = pipeline.Exec(ctx)
}

// within reports whether do finished before ctx ended. If not, it is still running.
func within(ctx context.Context, do func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
