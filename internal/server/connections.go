package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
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
	c := &conn{Conn: socket, set: cs}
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

// conn is a client's connection. A write that the client does not take in time fails.
type conn struct {
	net.Conn
	set *connections
	// waitingSince is when we began to wait for the client, or 0 while it waits for us.
	waitingSince atomic.Int64
}

// ownConn finds our connection beneath the one that net/http reports.
func ownConn(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*conn)
}

func (c *conn) startWaiting() { c.waitingSince.Store(time.Now().UnixNano()) }
func (c *conn) stopWaiting()  { c.waitingSince.Store(0) }

func (c *conn) Write(p []byte) (int, error) {
	now := time.Now()
	if err := c.SetWriteDeadline(now.Add(stallTimeout)); err != nil {
		return 0, err
	}
	if c.waitingSince.CompareAndSwap(0, now.UnixNano()) {
		defer c.waitingSince.CompareAndSwap(now.UnixNano(), 0)
	}
	return c.Conn.Write(p)
}

// CloseWrite lets net/http deliver an early answer before it hangs up, and a tunnel half-close.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

func (c *conn) Close() error {
	c.set.remove(c)
	return c.Conn.Close()
}
