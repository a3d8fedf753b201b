package server

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// evictionSample is how many waiting connections are compared to choose one to close.
const evictionSample = 64

// connections holds a bounded number of connections. When full, it makes room by closing one
// that has kept us waiting longest, so idle and slow clients cannot lock out prompt ones.
type connections struct {
	max     int
	log     *slog.Logger
	mu      sync.Mutex
	open    map[*conn]struct{}
	warned  time.Time
	emptied chan struct{}
}

func newConnections(limit int, log *slog.Logger) *connections {
	return &connections{max: limit, log: log, open: map[*conn]struct{}{}, emptied: make(chan struct{}, 1)}
}

// admit returns nil if the set is full of connections that are being served.
func (cs *connections) admit(socket net.Conn) *conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open) >= cs.max {
		if time.Since(cs.warned) > time.Minute {
			cs.warned = time.Now()
			cs.log.Warn("at the connection limit: closing the slowest", "addr", socket.LocalAddr().String(), "max_connections", cs.max)
		}
		slowest := cs.slowest()
		if slowest == nil {
			return nil
		}
		delete(cs.open, slowest)
		slowest.Conn.Close()
	}
	c := &conn{Conn: socket, set: cs, opened: time.Now()}
	c.startWaiting()
	cs.open[c] = struct{}{}
	return c
}

func (cs *connections) slowest() (slowest *conn) {
	var earliest int64
	seen := 0
	for c := range cs.open {
		since := c.waitingSince.Load()
		if since == 0 {
			continue
		}
		if slowest == nil || since < earliest {
			slowest, earliest = c, since
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	return slowest
}

func (cs *connections) remove(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if delete(cs.open, c); len(cs.open) == 0 {
		select {
		case cs.emptied <- struct{}{}:
		default:
		}
	}
}

func (cs *connections) list() []*conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Collect(maps.Keys(cs.open))
}

func (cs *connections) awaitNone(ctx context.Context) error {
	for len(cs.list()) > 0 {
		select {
		case <-cs.emptied:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (cs *connections) closeAll() {
	for _, c := range cs.list() {
		c.Close()
	}
}

type boundedListener struct {
	net.Listener
	set *connections
}

func (l boundedListener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if c := l.set.admit(socket); c != nil {
			return c, nil
		}
		socket.Close()
	}
}
