package main

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/websocket"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidegate/tidegate/internal/testkit/e2e"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// watchEverything makes the middleware wrap each response, and refuses nothing.
const watchEverything = "rules: [{name: all, limit: 1000/s, concurrency: 100, fallback: {stale: 1m}}]"

// proxyTo starts an upstream, and a proxy in front of it.
func proxyTo(t *testing.T, upstream http.Handler, rules string, args ...string) *e2e.Process {
	t.Helper()
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	return e2e.Start(t, append([]string{"proxy", "--upstream", server.URL, "--config", e2e.File(t, rules)}, args...)...)
}

// mirror answers with the head of the request that reached it.
var mirror = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%s %s\r\nHost: %s\r\n", r.Method, r.RequestURI, r.Host)
	_ = r.Header.Write(w)
})

var echoSocket = websocket.Handler(func(ws *websocket.Conn) { _, _ = io.Copy(ws, ws) })

// sendRaw writes text on a new connection to the proxy.
func sendRaw(t *testing.T, p *e2e.Process, text string) (net.Conn, *bufio.Reader) {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr("proxy"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	fmt.Fprint(conn, text)
	return conn, bufio.NewReader(conn)
}

// readUntil returns what was read up to the first line that contains text.
func readUntil(t *testing.T, from *bufio.Reader, text string) (read string) {
	t.Helper()
	for !strings.Contains(read, text) {
		line, err := from.ReadString('\n')
		if read += line; err != nil {
			t.Fatalf("%v before %q, after:\n%s", err, text, read)
		}
	}
	return read
}

func dialSocket(t *testing.T, p *e2e.Process) *websocket.Conn {
	t.Helper()
	ws, err := websocket.Dial("ws://"+p.Addr("proxy")+"/socket", "", "http://localhost")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ws.Close() })
	return ws
}

func wantEcho(t *testing.T, ws *websocket.Conn) {
	t.Helper()
	var got string
	fmt.Fprint(ws, "ping")
	if err := websocket.Message.Receive(ws, &got); err != nil || got != "ping" {
		t.Fatalf("received %q, %v", got, err)
	}
}

func TestProxyNeedsNoFileAndServesNothingOfItsOwn(t *testing.T) {
	t.Parallel()
	var connections atomic.Int64
	upstream := httptest.NewUnstartedServer(mirror)
	upstream.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	upstream.Start()
	defer upstream.Close()
	p := e2e.Start(t, "proxy", "--upstream", upstream.URL, "--limit", "5/hour")

	for i, target := range []string{"/healthz", "/metrics", "/v1/check", "/a//b/../%2Fc", "/?a=1;b=%zz"} {
		res := e2e.Get(t, p.URL("proxy")+target, fmt.Sprint("X-Forwarded-For: 203.0.113.", i))
		wantText(t, res.Body, "GET "+target+"\r\n")
		wantText(t, res.Header.Get("RateLimit"), fmt.Sprintf(`"per-client";r=%d;`, 4-i))
	}
	refused := e2e.Get(t, p.URL("proxy"), "X-Forwarded-For: 203.0.113.99")
	wantStatus(t, refused, http.StatusTooManyRequests)
	wantText(t, refused.Body, "quota-exceeded")
	if n := connections.Load(); n != 1 {
		t.Errorf("%d connections to the upstream", n)
	}
}

func TestProxyAnswersEnvoyToo(t *testing.T) {
	t.Parallel()
	const rules = "{trusted_proxies: [127.0.0.1], rules: [{name: clients, key: ip, limit: 2/hour}]}"
	p := proxyTo(t, mirror, rules, "--grpc-listen", e2e.AnyPort)
	wantText(t, e2e.Get(t, p.URL("proxy")+"/json", "X-Forwarded-For: 203.0.113.9").Body, "GET /json")
	wantEnvoy(t, p, rls.RateLimitResponse_OK)
	wantEnvoy(t, p, rls.RateLimitResponse_OVER_LIMIT)

	_, dir := envoyVolume(t)
	p = proxyTo(t, mirror, rules, "--grpc-listen", e2e.AnyPort, "--envoy-config", dir)
	for range 3 { // as the files allow, and not the rules
		wantEnvoy(t, p, rls.RateLimitResponse_OK)
	}
	wantEnvoy(t, p, rls.RateLimitResponse_OVER_LIMIT)
	wantFailure(t, "limits only Envoy's calls", "proxy", "--upstream", "127.0.0.1:1", "--envoy-config", dir)

	p = proxyTo(t, mirror, rules, "--grpc-listen", e2e.AnyPort, "--api-token", "secret")
	wantStatus(t, e2e.Get(t, p.URL("proxy")), http.StatusOK)
	if _, err := askEnvoy(t, p, nil); status.Code(err) != codes.Unauthenticated {
		t.Errorf("without the token, gRPC gave %v", err)
	}
}

func TestProxyForwardingHeaders(t *testing.T) {
	t.Parallel()
	claims := []string{
		"Host: shop.test", "X-Forwarded-For: 192.0.2.1, 203.0.113.9", "X-Forwarded-Proto: https", "X-Forwarded-Host: www.shop.test",
		"X-Forwarded-Prefix: /claimed", "X_Forwarded_For: claimed", "X-Real-Ip: claimed", "Forwarded: for=claimed",
	}
	stranger := e2e.Get(t, proxyTo(t, mirror, watchEverything).URL("proxy"), claims...).Body
	wantText(t, stranger, "\nHost: shop.test\r", "X-Forwarded-For: 127.0.0.1\r", "X-Real-Ip: 127.0.0.1\r",
		"X-Forwarded-Proto: http\r", "X-Forwarded-Host: shop.test\r")
	if strings.Contains(stranger, "claimed") {
		t.Errorf("a stranger's claim was passed on:\n%s", stranger)
	}

	behind := proxyTo(t, mirror, watchEverything, "--trusted-proxies", "10.0.0.0/8, 127.0.0.1", "--rewrite-host")
	wantText(t, e2e.Get(t, behind.URL("proxy"), claims...).Body, "\nHost: 127.0.0.1:",
		"X-Forwarded-For: 192.0.2.1, 203.0.113.9, 127.0.0.1\r", "X-Real-Ip: 203.0.113.9\r", "X-Forwarded-Proto: https\r",
		"X-Forwarded-Host: www.shop.test\r", "X-Forwarded-Prefix: /claimed\r", `Forwarded: for=claimed, for=127.0.0.1;host="shop.test";proto=http`)
}

func TestProxyPassesStreams(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/", mirror)
	mux.Handle("/socket", echoSocket)
	mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprintln(w, "got", lines.Text())
			w.(http.Flusher).Flush()
		}
		w.Header().Set(http.TrailerPrefix+"X-Sum", "42")
	})
	mux.HandleFunc("/hints", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header()["Content-Type"] = nil
		w.Header().Set("RateLimit", `"app";r=1`)
		fmt.Fprint(w, "<html>\n")
	})
	mux.HandleFunc("/count", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	p := proxyTo(t, mux, watchEverything)

	t.Run("server-sent events", func(t *testing.T) {
		_, from := sendRaw(t, p, "GET /events HTTP/1.1\r\nHost: a\r\n\r\n")
		readUntil(t, from, "data: first")
	})
	t.Run("WebSocket", func(t *testing.T) { wantEcho(t, dialSocket(t, p)) })
	t.Run("both ways at once, with a trailer", func(t *testing.T) {
		conn, from := sendRaw(t, p, "POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
		readUntil(t, from, "got one")
		fmt.Fprint(conn, "4\r\ntwo\n\r\n0\r\n\r\n")
		readUntil(t, from, "got two")
		readUntil(t, from, "X-Sum: 42")
	})
	t.Run("large upload after 100 Continue", func(t *testing.T) {
		res := e2e.Do(t, http.MethodPut, p.URL("proxy")+"/count", strings.Repeat("x", 8<<20), "Expect: 100-continue")
		if res.Body != "8388608" || len(res.Header.Values("RateLimit")) != 1 {
			t.Errorf("got %+v", res)
		}
	})
	t.Run("early hints, and the upstream's own headers", func(t *testing.T) {
		res := e2e.Get(t, p.URL("proxy")+"/hints")
		if limits := res.Header.Values("RateLimit"); len(limits) != 2 || limits[1] != `"app";r=1` || res.Header["Content-Type"] != nil {
			t.Errorf("header %v", res.Header)
		}
	})
	t.Run("early hints, and a waiting room's cookie", func(t *testing.T) {
		res := e2e.Get(t, proxyTo(t, mux, "rules: [{name: sale, limit: 1/s, waiting_room: true}]").URL("proxy")+"/hints")
		if len(res.Header.Values("Set-Cookie")) != 1 {
			t.Errorf("header %v", res.Header)
		}
	})
	t.Run("no other tunnel", func(t *testing.T) {
		if got := e2e.Get(t, p.URL("proxy"), "Connection: Upgrade", "Upgrade: h2c"); got.Status != 200 || strings.Contains(got.Body, "h2c") {
			t.Errorf("got %+v", got)
		}
		_, from := sendRaw(t, p, "CONNECT "+p.Addr("proxy")+" HTTP/1.1\r\nHost: a\r\n\r\n")
		readUntil(t, from, "HTTP/1.1 400")
	})
}

func TestProxyWhenTheUpstreamFails(t *testing.T) {
	t.Parallel()
	upstream, err := net.Listen("tcp", redistest.FreeAddr(t)) // it never answers
	if err != nil {
		t.Fatal(err)
	}
	p := e2e.Start(t, "proxy", "--upstream", upstream.Addr().String(), "--limit", "100/s", "--upstream-timeout", "50ms")
	wantStatus(t, e2e.Get(t, p.URL("proxy")), http.StatusGatewayTimeout)
	_ = upstream.Close()
	for range 30 {
		res := e2e.Do(t, http.MethodPost, p.URL("proxy"), "body")
		wantStatus(t, res, http.StatusBadGateway)
		if strings.Contains(res.Body, "127.0.0.1") {
			t.Fatalf("the client was told the upstream's address: %s", res.Body)
		}
	}
	p.AwaitLog("upstream failed")
	if n := strings.Count(p.Log(), "upstream failed"); n > 10 {
		t.Errorf("%d lines of log for one outage", n)
	}
}

func TestProxyWhoseUpstreamIsItself(t *testing.T) {
	t.Parallel()
	wantFailure(t, "is the proxy itself", "proxy", "--limit", "1/s", "--upstream", "localhost:8080", "--listen", "127.0.0.1:8080")

	// This upstream sends every request back to the proxy, with one "/again" less if it has any.
	var front atomic.Pointer[e2e.Process]
	var passes atomic.Int64
	back := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", front.Load().Addr("proxy")
		r.Out.URL.Path = strings.TrimPrefix(r.In.URL.Path, "/again")
	}}
	p := proxyTo(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if passes.Add(1) > 10 || r.URL.Path == "/end" {
			mirror(w, r)
			return
		}
		back.ServeHTTP(w, r)
	}), watchEverything)
	front.Store(p)

	wantStatus(t, e2e.Get(t, p.URL("proxy")+"/loop"), http.StatusLoopDetected)
	if p.AwaitLog("leads to this proxy"); passes.Load() != 3 {
		t.Errorf("the request went round %d times", passes.Load())
	}
	wantText(t, e2e.Get(t, p.URL("proxy")+"/again/again/end", "CDN-Loop: other").Body, "GET /end", "Cdn-Loop: other")
}

func TestProxyTerminatesTLS(t *testing.T) {
	t.Parallel()
	// This server only lends its certificate, and a client that trusts it.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certFile := e2e.File(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	keyFile := e2e.File(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	p := proxyTo(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s over %s", body, r.Header.Get("X-Forwarded-Proto"))
		w.(http.Flusher).Flush()
	}), watchEverything, "--tls-cert", certFile, "--tls-key", keyFile)

	res, err := lender.Client().Post("https://"+p.Addr("proxy"), "text/plain", strings.NewReader("hello"))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if body, err := io.ReadAll(res.Body); err != nil || string(body) != "hello over https" || res.ProtoMajor != 2 {
		t.Errorf("%s: %q, %v", res.Proto, body, err)
	}
}

func TestProxyDrains(t *testing.T) {
	t.Parallel()
	app := newHoldingApp()
	p := proxyTo(t, app, watchEverything)
	held, ws := app.hold(t, p), dialSocket(t, p)

	p.Signal(syscall.SIGTERM)
	e2e.Eventually(t, "new connections are refused", func() bool {
		conn, err := net.Dial("tcp", p.Addr("proxy"))
		return err != nil || conn.Close() != nil
	})
	app.release <- struct{}{}
	wantStatus(t, <-held, http.StatusOK)
	wantEcho(t, ws)
	ws.Close()
	if code := p.Wait(); code != 0 || strings.Contains(p.Log(), "still in use") {
		t.Errorf("exit code %d", code)
	}
}

func TestProxyDrainHasAnEnd(t *testing.T) {
	t.Parallel()
	p := proxyTo(t, echoSocket, watchEverything, "--drain-timeout", "50ms")
	dialSocket(t, p)
	if code := p.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	wantText(t, p.Log(), "still in use")
}
