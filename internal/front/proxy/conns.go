package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tidegate/tidegate/internal/listen/deadline"
)

// conn is a connection to the upstream.
type conn struct {
	net.Conn
	deadline *deadline.Lazy
	raw      syscall.RawConn
	head     io.LimitedReader // bounds a response's head
	reader   *bufio.Reader
	writer   *bufio.Writer
	idle     time.Time // since when
}

func (c *conn) close() {
	c.deadline.Stop()
	_ = c.Close()
}

// connPool keeps the idle connections to one address.
type connPool struct {
	addr string

	mu       sync.Mutex
	idle     []*conn // the longest idle first
	sweeping bool
}

// get returns an idle connection if there is one. Whatever has arrived on an idle one is its end or
// the excess of an earlier response, which no other client may be given.
func (p *connPool) get(ctx context.Context) (c *conn, reused bool, err error) {
	for c = p.pop(); c != nil; c = p.pop() {
		if isSilent(c.raw) {
			return c, true, nil
		}
		c.close()
	}
	socket, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", p.addr)
	if err != nil {
		return nil, false, err
	}
	// Hiding ReadFrom has a small body share its head's packet.
	c = &conn{Conn: socket, head: io.LimitedReader{R: socket}, writer: bufio.NewWriter(struct{ io.Writer }{socket})}
	c.reader, c.deadline = bufio.NewReader(&c.head), deadline.New(socket.SetDeadline)
	c.raw, err = socket.(syscall.Conn).SyscallConn()
	return c, false, err
}

func (p *connPool) pop() (c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle[last], p.idle = p.idle[last], nil, p.idle[:last]
	}
	return c
}

func (p *connPool) put(c *conn) {
	c.idle = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == maxIdleConnections {
		c.close()
		return
	}
	if p.idle = append(p.idle, c); !p.sweeping {
		p.sweeping = true
		time.AfterFunc(sweepEvery, p.sweep)
	}
}

const sweepEvery = time.Second

// sweep closes the connections that have been idle too long, or that the upstream has closed.
func (p *connPool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		idle := time.Since(c.idle)
		spent := idle > idleTimeout || idle > sweepEvery && !isSilent(c.raw)
		if spent {
			c.close()
		}
		return spent
	})
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(sweepEvery, p.sweep)
	}
}
