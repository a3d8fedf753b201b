package pace

import (
	"context"
	"crypto/tls"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/limit/engine"
)

// turn is a request's charge in the window.
type turn struct {
	quota *Quota

	mu       sync.Mutex // a base transport may call a trace from any goroutine
	ticket   engine.Ticket
	due      time.Time
	accepted *time.Timer // set while the provider may not have begun to read the connection
}

// connected notes that the request has its connection, which can take far longer than the jitter allows for.
func (t *turn) connected(ctx context.Context, info httptrace.GotConnInfo) {
	t.leaveNow(ctx)
	// Without a TLS handshake, a connection is open before a busy server has accepted it.
	if _, greeted := info.Conn.(*tls.Conn); !info.Reused && !greeted && t.quota.accept > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.accepted = time.AfterFunc(t.quota.accept, func() { t.leaveNow(ctx) })
	}
}

// written notes that the request is leaving. A transport writes on a goroutine of its own, which on a
// busy machine may run long after the request had its connection.
func (t *turn) written(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().After(t.due) {
		go t.leaveNow(context.WithoutCancel(ctx)) // the last bytes are still in a buffer, and must not wait for the store
	}
}

// answered notes that the provider has counted the request, if it ever will.
func (t *turn) answered(ctx context.Context) {
	t.mu.Lock()
	early := t.accepted != nil && t.accepted.Stop()
	t.mu.Unlock()
	if early {
		t.leaveNow(ctx)
	}
}

// leaveNow moves the charge to the present if the request is late, since the provider will count
// it for a whole period from now.
func (t *turn) leaveNow(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.ticket.Charged == 0 || !now.After(t.due) {
		return
	}
	b := engine.NewBatch()
	defer b.Release()
	b.AddSettlement(t.ticket, 0)
	moved := b.AddSettlement(t.ticket, 2*t.ticket.Charged)
	if b.Do(ctx) == nil {
		t.ticket, t.due = moved.Ticket(), now.Add(t.quota.slack)
	}
}
