package envoy

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/tap"
)

// maxCalls is how many gRPC calls may stay open, over all connections.
const maxCalls = 10_000

// openCalls bounds the open calls by cancelling the oldest. gRPC itself waits for ever for a call's
// message, and lets a health watch or a reflection stream last as long as its connection.
type openCalls struct {
	max int

	mu sync.Mutex
	// begun is oldest first. Calls that have ended stay until the next sweep, because to be told
	// of each end would cost a goroutine.
	begun   []openCall
	sweepAt int
}

type openCall struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// begin is a [tap.ServerInHandle].
func (cs *openCalls) begin(ctx context.Context, _ *tap.Info) (context.Context, error) {
	ctx, cancel := context.WithCancel(ctx)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.begun = append(cs.begun, openCall{ctx, cancel}); len(cs.begun) >= cs.sweepAt {
		cs.sweep()
	}
	return ctx, nil
}

func (cs *openCalls) sweep() {
	open := slices.DeleteFunc(cs.begun, func(c openCall) bool { return c.ctx.Err() != nil })
	excess := max(len(open)-cs.max, 0)
	for _, c := range open[:excess] {
		c.cancel()
	}
	cs.begun = slices.Delete(open, 0, excess)
	cs.sweepAt = len(cs.begun) + max(len(cs.begun)/4, 64)
}
