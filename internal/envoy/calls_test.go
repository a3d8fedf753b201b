package envoy

import (
	"context"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestCallsThatEndTakeNoRoom(t *testing.T) {
	cs := openCalls{max: 10}
	long, _ := cs.begin(t.Context(), nil)
	for range 1000 {
		ctx, end := context.WithCancel(t.Context())
		_, _ = cs.begin(ctx, nil)
		end()
	}
	if long.Err() != nil || len(cs.begun) > 100 {
		t.Errorf("the long call has error %v, and %d calls are remembered", long.Err(), len(cs.begun))
	}
}

func TestStalledCallsMakeRoomForPromptOnes(t *testing.T) {
	p := start(t, edge, Options{})
	p.server.calls.mu.Lock()
	p.server.calls.max = 10
	p.server.calls.mu.Unlock()
	stall := func() grpc.ClientStream {
		call, err := p.conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, rls.RateLimitService_ShouldRateLimit_FullMethodName)
		p.must(err)
		return call
	}
	oldest := stall()
	for range 100 {
		stall()
	}
	if err := oldest.RecvMsg(new(rls.RateLimitResponse)); status.Code(err) != codes.Canceled {
		t.Errorf("the oldest call ended with %v", err)
	}
	_, err := rls.NewRateLimitServiceClient(p.conn).ShouldRateLimit(t.Context(), newRequest(of("path=/")))
	p.must(err)
}
