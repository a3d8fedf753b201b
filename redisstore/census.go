package redisstore

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/algo"
)

// nodeTTL is how long a node stays counted after it last checked in.
const nodeTTL = 5 * watchEvery

// census counts the fleet. Each node holds one slot of a set with no limit.
type census struct {
	id    string
	nodes atomic.Int64
	// After an outage the nodes check in one by one. Going by the largest
	// recent count keeps the first from taking itself for the whole fleet.
	recent [5]int64
	turn   int
}

// Nodes returns how many stores with this prefix were live when Redis last
// answered, or the number given to [WithNodes]. It is at least 1.
func (s *Store) Nodes() int {
	if s.fixedNodes > 0 {
		return s.fixedNodes
	}
	return int(max(s.census.nodes.Load(), 1))
}

func (s *Store) checkIn(timeout time.Duration) {
	l, c := s.routes[0].Load(), &s.census
	r := slotsRequest(s.keyspace.named("nodes"), nodeTTL, math.MaxInt32, c.id)
	if l.fault() != nil || s.sendAside(l, timeout, &r) != nil {
		return
	}
	if _, size, err := slotsReply(r.reply, nil); err == nil {
		c.recent[c.turn], c.turn = size, (c.turn+1)%len(c.recent)
		c.nodes.Store(slices.Max(c.recent[:]))
	}
}

func (s *Store) leave() error {
	_, err := s.run(context.Background(), 0, slotsRequest(s.keyspace.named("nodes"), 0, 0, s.census.id))
	return err
}

// millis rounds a time to live up to milliseconds.
func millis(ttl time.Duration) int64 {
	return (min(max(ttl, 0), 4*algo.Horizon) + time.Millisecond - 1).Milliseconds()
}
