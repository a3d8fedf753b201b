package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	inFlight = 256
	keys     = 10_000
)

// server is a running server, and a connection to it.
type server struct {
	protocol
	stop     func() time.Duration
	rig      *rig
	conn     *grpc.ClientConn
	requests []*emptypb.Empty // which carry any message as unknown fields
	calls    atomic.Int64
	failure  atomic.Pointer[error]
}

func (r *rig) connect(addr string, p protocol, stop func() time.Duration) *server {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	r.Check(err)
	s := &server{protocol: p, stop: stop, rig: r, conn: conn}
	encoded := func(key string) *emptypb.Empty {
		request := new(emptypb.Empty)
		request.ProtoReflect().SetUnknown(p.request(key))
		return request
	}
	for i := range keys {
		s.requests = append(s.requests, encoded(fmt.Sprintf("10.0.%d.%d", i/256, i%256)))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	r.Check(conn.Invoke(ctx, p.method, encoded("192.0.2.1"), new(emptypb.Empty), grpc.WaitForReady(true)))
	return s
}

// call charges the next key.
func (s *server) call() []byte {
	var answer emptypb.Empty
	if err := s.conn.Invoke(context.Background(), s.method, s.requests[s.calls.Add(1)%keys], &answer); err != nil {
		s.failure.Store(&err)
	}
	return answer.ProtoReflect().GetUnknown()
}

// flood returns the calls a second of callers that never pause.
func (s *server) flood(span time.Duration) float64 {
	began, before := time.Now(), s.calls.Load()
	var callers sync.WaitGroup
	for range inFlight {
		callers.Go(func() {
			for time.Since(began) < span {
				s.call()
			}
		})
	}
	callers.Wait()
	return float64(s.calls.Load()-before) / time.Since(began).Seconds()
}

// pace makes calls on a schedule, whether or not earlier ones have been answered, and returns the
// 99th percentile of the time from when each was due.
func (s *server) pace(rate float64, span time.Duration) time.Duration {
	latencies := make([]time.Duration, int(rate*span.Seconds()))
	began, turns := time.Now(), make(chan int, len(latencies))
	due := func(i int) time.Time { return began.Add(time.Duration(float64(i) / rate * float64(time.Second))) }
	var callers sync.WaitGroup
	for range inFlight {
		callers.Go(func() {
			for i := range turns {
				s.call()
				latencies[i] = time.Since(due(i))
			}
		})
	}
	for i := range latencies {
		time.Sleep(time.Until(due(i)))
		turns <- i
	}
	close(turns)
	callers.Wait()
	slices.Sort(latencies)
	return latencies[len(latencies)*99/100]
}

// audit ends the run unless every call was answered and, on a sample of keys, counted.
func (s *server) audit() {
	for range 200 {
		// Keys take turns, so the number of calls says how often this one has been charged.
		answer := s.call()
		want := uint64((s.calls.Load()-1)/keys + 1)
		if err := s.failure.Load(); err != nil {
			s.rig.Fatalf("a call failed: %v", *err)
		}
		if s.remaining != nil && quota-s.remaining(answer) != want {
			s.rig.Fatalf("%s counted %d calls of a key, not %d", s.conn.Target(), quota-s.remaining(answer), want)
		}
	}
}
