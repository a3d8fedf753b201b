package listen

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/listen/deadline"
)

// conn is a client's connection. A write that the client does not take in time fails.
type conn struct {
	net.Conn
	set *connections
	// waitingSince is when we began to wait for the client, or 0 while it waits for us.
	waitingSince atomic.Int64
	streams      int // HTTP/2 requests in hand, under set.mu

	// net/http moves its deadlines seven times a request, and each move would reset a timer.
	readDeadline *deadline.Lazy
	rearmWrite   atomic.Int64 // when the write deadline is next moved

	corkMu sync.Mutex
	corked bool
}

var epoch = time.Now()

// now reads only the monotonic clock, which is half the cost of [time.Now]. It is never 0.
func now() int64 { return int64(time.Since(epoch)) | 1 }

// connKey leads from a request's context to its conn.
type connKey struct{}

// ownConn finds our connection beneath the one that net/http reports.
func ownConn(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*conn)
}

func (c *conn) startWaiting() { c.waitingSince.Store(now()) }
func (c *conn) stopWaiting()  { c.waitingSince.Store(0) }

// SetWriteDeadline does nothing, because every write has its own.
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

func (c *conn) SetReadDeadline(t time.Time) error {
	c.readDeadline.Set(t)
	return nil
}

func (c *conn) Write(p []byte) (int, error) {
	if c.set.idleAfterWrite {
		defer c.startWaiting()
	}
	began := now()
	if due := c.rearmWrite.Load(); due == 0 || began >= due {
		c.rearmWrite.Store(began + int64(time.Second))
		_ = c.Conn.SetWriteDeadline(time.Now().Add(stallTimeout)) // It fails only if the write will.
	}
	if c.waitingSince.CompareAndSwap(0, began) {
		defer c.waitingSince.CompareAndSwap(began, 0)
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
	c.readDeadline.Stop()
	return c.Conn.Close()
}
