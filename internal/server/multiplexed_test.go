package server

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func serveHTTP2(t *testing.T, maxStreams int) *pipes {
	file := filepath.Join(t.TempDir(), "site.pem")
	writeCertificate(t, file, "a")
	config, err := LoadTLS(file, file, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	l := servePipes(t, HTTPOptions{Streaming: true, TLS: config})
	l.service.conns.maxStreams = maxStreams
	return l
}

// multiplex opens one HTTP/2 connection. What it returns starts a request there, and
// delivers its status, or 0 if it fails.
func (l *pipes) multiplex(t *testing.T) func(path string, body io.Reader) <-chan int {
	transport := &http.Transport{
		ForceAttemptHTTP2: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			l.dialled <- server
			return client, nil
		},
	}
	client, err := transport.NewClientConn(t.Context(), "https", "a:443")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return func(path string, body io.Reader) <-chan int {
		status := make(chan int, 1)
		go func() {
			defer close(status)
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://a"+path, body)
			if res, err := client.RoundTrip(req); err == nil {
				status <- res.StatusCode
				res.Body.Close()
			}
		}()
		time.Sleep(time.Millisecond)
		return status
	}
}

func TestStalledStreamsCannotLockOutPromptOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := serveHTTP2(t, 5)
		served, stall := l.multiplex(t)("/slow", nil), l.multiplex(t)
		for range 4 {
			body, _ := io.Pipe()
			defer body.Close()
			stall("/", body)
		}
		if prompt := <-l.multiplex(t)("/", nil); prompt != 200 {
			t.Errorf("the prompt client got %d", prompt)
		}
		synctest.Wait()
		if n := len(l.service.conns.list()); n != 2 {
			t.Errorf("%d connections are open", n)
		}
		if earlier := <-served; earlier != 200 {
			t.Errorf("the client being served got %d", earlier)
		}
	})
}

func TestAServerFullOfStreamsRefusesMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		post := serveHTTP2(t, 1).multiplex(t)
		first := post("/slow", nil)
		if late, served := <-post("/", nil), <-first; late != 503 || served != 200 {
			t.Errorf("the late request got %d, and the first %d", late, served)
		}
		synctest.Wait()
		if next := <-post("/", nil); next != 200 {
			t.Errorf("with room again, a request got %d", next)
		}
	})
}

// echo is a service that is not HTTP.
type echo struct{ Service }

func (echo) Serve(l net.Listener) error {
	for {
		c, err := l.Accept()
		if err != nil {
			return err
		}
		go func() { _, _ = io.Copy(c, c) }()
	}
}

// fewFiles fails to accept while the set holds as many connections as the process may have files.
type fewFiles struct {
	net.Listener
	set     *connections
	waiting net.Conn
}

func (l *fewFiles) Accept() (c net.Conn, err error) {
	if l.waiting == nil {
		if l.waiting, err = l.Listener.Accept(); err != nil {
			return nil, err
		}
	}
	if len(l.set.list()) >= 3 {
		return nil, &net.OpError{Op: "accept", Err: syscall.EMFILE}
	}
	c, l.waiting = l.waiting, nil
	return c, nil
}

func TestIdleConnectionsMakeRoomBeforeOneInUse(t *testing.T) {
	for scarce, most := range map[string]int{"connections": 3, "files": 1000} {
		synctest.Test(t, func(t *testing.T) {
			l := &pipes{dialled: make(chan net.Conn), closed: make(chan struct{})}
			service := BoundConnections(echo{}, HTTPOptions{MaxConnections: most, Log: slog.New(slog.DiscardHandler)})
			set := service.(boundedService).conns
			defer set.closeAll()
			defer l.Close()
			var listener net.Listener = l
			if scarce == "files" {
				listener = &fewFiles{Listener: l, set: set}
			}
			go func() { _ = service.Serve(listener) }()

			inUse := l.open("x")
			for range 20 {
				time.Sleep(time.Millisecond)
				if _, err := inUse.Read(make([]byte, 1)); err != nil {
					t.Fatalf("short of %s, the connection in use: %v", scarce, err)
				}
				_, _ = io.WriteString(inUse, "x")
				time.Sleep(time.Millisecond)
				l.open("")
			}
			if n := len(set.list()); n != 3 {
				t.Errorf("short of %s, %d connections are open", scarce, n)
			}
		})
	}
}
