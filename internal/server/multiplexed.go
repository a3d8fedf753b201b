package server

import (
	"net"
	"net/http"

	"github.com/tidegate/tidegate/internal/reply"
)

// A connection that speaks HTTP/2 carries many requests at once, so to bound connections is not enough.

// boundStreams holds the listener's HTTP/2 requests to the set's bound.
func boundStreams(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor > 1 {
			c := r.Context().Value(connKey{}).(*conn)
			if !c.set.admitStream(c) {
				w.Header().Set("Retry-After", "1")
				reply.Problem(w, http.StatusServiceUnavailable, "The server has as many requests in hand as it may.")
				return
			}
			defer c.set.removeStream(c)
		}
		next.ServeHTTP(w, r)
	})
}

// admitStream makes room as admit does, by closing a connection whose requests have stalled.
func (cs *connections) admitStream(c *conn) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.streams >= cs.maxStreams && !cs.closeSlowest(func(other *conn) bool { return other != c && other.streams > 0 }) {
		return false
	}
	if _, open := cs.open[c]; !open {
		return false
	}
	c.streams++
	cs.streams++
	return true
}

func (cs *connections) removeStream(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, open := cs.open[c]; open {
		c.streams--
		cs.streams--
	}
}

// BoundConnections holds a service that is not [HTTP] to the same bounds on its connections. It cannot
// see the service's requests, so the connection that makes room is one long without an answer.
func BoundConnections(service Service, o HTTPOptions) Service {
	return boundedService{service, newConnections(o.MaxConnections, o.Log)}
}

type boundedService struct {
	Service
	conns *connections
}

func (s boundedService) Serve(l net.Listener) error {
	return s.Service.Serve(answeringListener{boundedListener{l, s.conns}})
}

type answeringListener struct{ net.Listener }

func (l answeringListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return answeringConn{c.(*conn)}, nil
}

// answeringConn has been waiting for its client since its last write.
type answeringConn struct{ *conn }

func (c answeringConn) Write(p []byte) (int, error) {
	defer c.startWaiting()
	return c.conn.Write(p)
}
