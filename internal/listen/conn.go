package listen

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// conn is a client's connection. A write that the client does not take in time fails.
type conn struct {
	net.Conn
	set *connections
	// waitingSince is when we began to wait for the client, or 0 while it waits for us.
	waitingSince atomic.Int64
	streams      int // HTTP/2 requests in hand, under set.mu

	// net/http moves its deadlines seven times a request, and each move resets a timer.
	// We pass on only those that a read or a write will meet.
	opened        time.Time
	rearmWrite    atomic.Int64 // nanoseconds after opened
	mu            sync.Mutex
	reading       bool
	wanted, armed time.Time // the read deadline

	corkMu sync.Mutex
	corked bool
}

// connKey leads from a request's context to its conn.
type connKey struct{}

// ownConn finds our connection beneath the one that net/http reports.
func ownConn(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*conn)
}

func (c *conn) startWaiting() { c.waitingSince.Store(time.Now().UnixNano()) }
func (c *conn) stopWaiting()  { c.waitingSince.Store(0) }

// SetWriteDeadline does nothing, because every write has its own.
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted = t
	c.armRead()
	return nil
}

func (c *conn) setReading(reading bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reading = reading
	c.armRead()
}

func (c *conn) armRead() {
	if c.reading && !c.armed.Equal(c.wanted) {
		c.armed = c.wanted
		_ = c.Conn.SetReadDeadline(c.armed) // It fails only if the read will.
	}
}

func (c *conn) Read(p []byte) (int, error) {
	c.setReading(true)
	defer c.setReading(false)
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	if c.set.idleAfterWrite {
		defer c.startWaiting()
	}
	now := time.Now()
	if age := now.Sub(c.opened); int64(age) >= c.rearmWrite.Load() {
		c.rearmWrite.Store(int64(age + time.Second))
		_ = c.Conn.SetWriteDeadline(now.Add(stallTimeout)) // It fails only if the write will.
	}
	if c.waitingSince.CompareAndSwap(0, now.UnixNano()) {
		defer c.waitingSince.CompareAndSwap(now.UnixNano(), 0)
	}
	if len(p) == httpBufferBytes {
		c.corkBriefly()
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
