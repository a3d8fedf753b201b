package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// link is a client whose calls end at their context's deadline, which by default go-redis's do not.
type link struct {
	origin, client redis.UniversalClient
	// obeys is set if the client itself keeps to the deadline. Any other is left behind on a goroutine.
	obeys bool
}

func newLink(client redis.UniversalClient, timeout time.Duration) link {
	if direct, ok := client.(*redis.Client); ok {
		// The copy shares the caller's connections and hooks, but has options of its own.
		direct = direct.WithTimeout(max(timeout, startupTimeout))
		direct.Options().ContextTimeoutEnabled = true
		return link{client, direct, true}
	}
	return link{client, client, false}
}

// name says which server a log line is about.
func (l link) name() string {
	if direct, ok := l.client.(*redis.Client); ok {
		return direct.Options().Addr
	}
	return "cluster"
}

// roundTrip sends each request once.
func (l link) roundTrip(ctx context.Context, requests []*request) {
	commands := make([]redis.Cmder, len(requests))
	for i, r := range requests {
		commands[i] = once{redis.NewCmd(ctx, r.args...)}
	}
	if l.obeys {
		l.process(ctx, commands)
	} else if !within(ctx, func() { l.process(ctx, commands) }) {
		fail(requests, errTimeout)
		return
	}
	for i, r := range requests {
		if r.reply, r.err = commands[i].(once).Result(); r.err != nil {
			r.err = cleaned(r.err)
		}
	}
}

// process leaves any error in the commands.
func (l link) process(ctx context.Context, commands []redis.Cmder) {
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

// maxTries bounds the sending of a request that servers keep turning away.
const maxTries = 5

// send runs the requests, and returns an error if none succeeded. A request is
// sent again only if the server said that it did not run.
func (s *Store) send(ctx context.Context, over link, requests []*request) error {
	s.keepSending(ctx, over, requests)
	for _, r := range requests {
		if r.err == nil {
			return nil
		}
	}
	return requests[0].err
}

// sendAside sends a request of the store's own, past the lane's queue and breaker.
func (s *Store) sendAside(l *lane, timeout time.Duration, r *request) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.send(ctx, l.link, []*request{r})
}

func (s *Store) keepSending(ctx context.Context, over link, pending []*request) {
	for try := 1; len(pending) > 0 && try <= maxTries; try++ {
		over.roundTrip(ctx, pending)
		var again []*request
		for _, r := range pending {
			switch {
			case r.err == nil:
				continue
			case redis.HasErrorPrefix(r.err, "NOSCRIPT"):
				r.sendSource()
			case redis.IsReadOnlyError(r.err):
				// After a failover. go-redis has dropped the connection, and the next may reach the new primary.
			case s.cluster != nil && isRedirect(r.err):
				over = s.whole.link // which follows redirects
				s.wake()
			default:
				continue
			}
			again = append(again, r)
		}
		pending = again
	}
}
