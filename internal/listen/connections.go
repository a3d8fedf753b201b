package listen

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"

	"github.com/tidegate/tidegate/internal/listen/deadline"
	"github.com/tidegate/tidegate/internal/warn"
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
	warning warn.Throttle
	emptied chan struct{}
	// streams counts the HTTP/2 requests in hand on the open connections.
	streams, maxStreams int
	// idleAfterWrite has a connection count as waiting for its client since its last write.
	idleAfterWrite bool
}

func newConnections(limit int, log *slog.Logger) *connections {
	limit = cmp.Or(limit, DefaultMaxConnections)
	return &connections{
		max: limit, maxStreams: max(limit, DefaultMaxConnections),
		log: log, open: map[*conn]struct{}{}, emptied: make(chan struct{}, 1),
	}
}

// admit returns nil if the set is full of connections that are being served.
func (cs *connections) admit(socket net.Conn) *conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open) >= cs.max {
		cs.warning.Warn(cs.log, "at the connection limit: closing the slowest", "addr", socket.LocalAddr().String(), "max_connections", cs.max)
		if !cs.closeSlowest(anyConn) {
			return nil
		}
	}
	c := &conn{Conn: socket, set: cs, readDeadline: deadline.New(socket.SetReadDeadline)}
	c.startWaiting()
	cs.open[c] = struct{}{}
	return c
}

func anyConn(*conn) bool { return true }

// closeSlowest reports whether any connection that it may close was keeping us waiting.
func (cs *connections) closeSlowest(mayClose func(*conn) bool) bool {
	var slowest *conn
	var earliest int64
	seen := 0
	for c := range cs.open {
		since := c.waitingSince.Load()
		if since == 0 || !mayClose(c) {
			continue
		}
		if slowest == nil || since < earliest {
			slowest, earliest = c, since
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	if slowest != nil {
		cs.forget(slowest)
		slowest.Conn.Close()
	}
	return slowest != nil
}

func (cs *connections) forget(c *conn) {
	delete(cs.open, c)
	cs.streams, c.streams = cs.streams-c.streams, 0
}

// freeFile closes a slow connection when the process may open fewer files than the set may hold.
func (cs *connections) freeFile() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.warning.Warn(cs.log, "out of files: closing the slowest connections; raise the limit on open files, or lower --max-connections", "connections", len(cs.open))
	return cs.closeSlowest(anyConn)
}

func (cs *connections) remove(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.forget(c); len(cs.open) == 0 {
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
		if errors.Is(err, syscall.EMFILE) && l.set.freeFile() {
			continue
		}
		if err != nil {
			return nil, err
		}
		if c := l.set.admit(socket); c != nil {
			return c, nil
		}
		socket.Close()
	}
}
