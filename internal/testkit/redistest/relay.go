package redistest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Relay stands between clients and a server, and fails on demand.
type Relay struct {
	// Addr is where clients connect.
	Addr string

	t      T
	target atomic.Pointer[string]
	doomed atomic.Pointer[string]
	lossy  atomic.Pointer[string]
	delay  atomic.Int64

	mu      sync.Mutex
	resumed *sync.Cond
	stalled bool
	clients map[net.Conn]bool
}

// StartRelay relays connections to the server at target.
func StartRelay(t T, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &Relay{Addr: listener.Addr().String(), t: t, clients: map[net.Conn]bool{}}
	r.resumed = sync.NewCond(&r.mu)
	r.Redirect(target)
	t.Cleanup(func() {
		_ = listener.Close()
		r.Cut()
		r.Resume()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.serve(client)
		}
	}()
	return r
}

// Client returns a new client with go-redis's default settings.
func (r *Relay) Client() *redis.Client {
	return closing(r.t, redis.NewClient(&redis.Options{Addr: r.Addr}))
}

// Redirect sends new connections to another server. Open ones stay where they are.
func (r *Relay) Redirect(target string) { r.target.Store(&target) }

// DropReply lets the next request that contains text reach the server, and
// cuts its connection in place of the reply.
func (r *Relay) DropReply(text string) { r.doomed.Store(&text) }

// DropReplies is DropReply for every such request, until it is called with no text.
func (r *Relay) DropReplies(text string) { r.lossy.Store(&text) }

// Delay holds up each request by d, as distance would.
func (r *Relay) Delay(d time.Duration) { r.delay.Store(int64(d)) }

// Cut closes every open connection.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for client := range r.clients {
		_ = client.Close()
	}
}

// Stall holds back all traffic, with connections open, until Resume.
func (r *Relay) Stall() { r.locked(func() { r.stalled = true }) }

// Resume delivers what Stall held back.
func (r *Relay) Resume() {
	r.locked(func() { r.stalled = false })
	r.resumed.Broadcast()
}

func (r *Relay) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *r.target.Load())
	if err != nil {
		return
	}
	r.locked(func() { r.clients[client] = true })
	defer r.locked(func() { delete(r.clients, client) })

	var dropping atomic.Bool
	go r.pump(client, server, func(request []byte) bool {
		if text := r.doomed.Load(); text != nil && bytes.Contains(request, []byte(*text)) && r.doomed.CompareAndSwap(text, nil) {
			dropping.Store(true)
		}
		if text := r.lossy.Load(); text != nil && *text != "" && bytes.Contains(request, []byte(*text)) {
			dropping.Store(true)
		}
		time.Sleep(time.Duration(r.delay.Load()))
		return true
	})
	r.pump(server, client, func([]byte) bool { return !dropping.Load() })
}

// pump copies until either side ends or pass turns something down.
func (r *Relay) pump(from, to net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		r.locked(func() {
			for r.stalled {
				r.resumed.Wait()
			}
		})
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
