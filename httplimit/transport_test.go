package httplimit_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
)

// provider is a base transport that notes when requests arrive. The path /busy is answered with
// the status and headers in busy.
type provider struct {
	start           time.Time
	connect, travel func() time.Duration
	busy            http.Response

	mu       sync.Mutex
	arrivals []time.Duration
}

func newProvider() *provider {
	instant := func() time.Duration { return 0 }
	return &provider{start: time.Now(), connect: instant, travel: instant}
}

func (p *provider) asksToWait(status int, header http.Header) *provider {
	p.busy = http.Response{StatusCode: status, Header: header, Body: http.NoBody}
	return p
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(p.connect())
	httptrace.ContextClientTrace(r.Context()).GotConn(httptrace.GotConnInfo{})
	time.Sleep(p.travel())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arrivals = append(p.arrivals, time.Since(p.start))
	if res := p.busy; r.URL.Path == "/busy" {
		return &res, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (p *provider) client(t *testing.T, c httplimit.TransportConfig) *http.Client {
	t.Helper()
	c.Base = p
	transport, err := httplimit.NewTransport(c)
	if err != nil {
		t.Fatal(err)
	}
	return &http.Client{Transport: transport}
}

func (p *provider) wantArrivals(t *testing.T, wantMS ...int64) {
	t.Helper()
	var got []int64
	for _, at := range p.arrivals {
		got = append(got, at.Milliseconds())
	}
	if !slices.Equal(got, wantMS) {
		t.Errorf("requests arrived at %v ms, want %v", got, wantMS)
	}
}

func callProvider(ctx context.Context, c *http.Client, path string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://provider.test"+path, nil)
	res, err := c.Do(req)
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// callAtOnce returns when n simultaneous requests have been answered.
func callAtOnce(t *testing.T, c *http.Client, n int, path string) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			if err := callProvider(t.Context(), c, path); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestTransportFillsAQuotaAndNeverPassesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, workers, each = 100, 50, 60
		p, random := newProvider(), rand.New(rand.NewPCG(1, 2))
		upTo := func(d time.Duration) time.Duration {
			p.mu.Lock()
			defer p.mu.Unlock()
			return time.Duration(random.Int64N(int64(d)))
		}
		p.travel = func() time.Duration { return 40*time.Millisecond + upTo(25*time.Millisecond) }
		p.connect = func() time.Duration {
			if time.Since(p.start) == 0 {
				return upTo(400 * time.Millisecond)
			}
			return 0
		}
		c := p.client(t, httplimit.TransportConfig{Count: count, Per: time.Second})
		var working sync.WaitGroup
		for range workers {
			working.Go(func() {
				for range each {
					callAtOnce(t, c, 1, "/")
				}
			})
		}
		working.Wait()
		for i, at := range p.arrivals[count:] {
			if span := at - p.arrivals[i]; span < time.Second {
				t.Fatalf("%d requests arrived within %v, ending at %v", count+1, span, at)
			}
		}
		if used := workers * each / time.Since(p.start).Seconds() / count; used < 0.95 {
			t.Errorf("used %.3f of the quota", used)
		}
	})
}

func TestTransportServesInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newProvider().client(t, httplimit.TransportConfig{Count: 1, Per: time.Second})
		served := make(chan int)
		for i := range 10 {
			go func() {
				callAtOnce(t, c, 1, "/")
				served <- i
			}()
			synctest.Wait()
		}
		for want := range 10 {
			if got := <-served; got != want {
				t.Errorf("request %d was served in place %d", got, want)
			}
		}
	})
}

func TestTransportSpreadsABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider()
		callAtOnce(t, p.client(t, httplimit.TransportConfig{Count: 10, Per: time.Minute, Burst: 2}), 4, "/")
		p.wantArrivals(t, 0, 0, 6000, 12000)
	})
}

func TestTransportPausesAsTheProviderAsks(t *testing.T) {
	for _, c := range []struct {
		status           int
		retryAfter, date string
		want             time.Duration
	}{
		{429, "7", "", 7 * time.Second},
		{429, "1.5", "", 1500 * time.Millisecond},
		{429, "0", "", 0},
		{429, "Sat, 01 Jan 2000 00:00:20 GMT", "", 20 * time.Second}, // synctest's clock starts that midnight
		{429, "Sunday, 06-Nov-94 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:07 GMT", 30 * time.Second},
		{429, "Sun, 06 Nov 1994 08:49:37 GMT", "", 0},
		{429, "Fri, 31 Dec 9999 23:59:59 GMT", "", 15 * time.Minute},
		{429, strings.Repeat("9", 400), "", 15 * time.Minute},
		{429, "", "", time.Second},
		{429, "-5", "", time.Second},
		{429, "NaN", "", time.Second},
		{503, "7", "", 7 * time.Second},
		{503, "", "", 0},
		{200, "7", "", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newProvider().asksToWait(c.status, http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}})
			client := p.client(t, httplimit.TransportConfig{Count: 1000, Per: tidegate.Day})
			callAtOnce(t, client, 1, "/busy")
			callAtOnce(t, client, 1, "/")
			if len(p.arrivals) != 2 || p.arrivals[1].Truncate(time.Millisecond) != c.want {
				t.Errorf("%+v: requests arrived at %v", c, p.arrivals)
			}
		})
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("120", "")
	f.Add("Sun, 06 Nov 1994 08:49:37 GMT", "Sun Nov  6 08:49:07 1994")
	f.Fuzz(func(t *testing.T, retryAfter, date string) {
		synctest.Test(t, func(t *testing.T) {
			p := newProvider().asksToWait(429, http.Header{"Retry-After": {retryAfter}, "Date": {date}})
			c := p.client(t, httplimit.TransportConfig{Count: 10, Per: time.Second, MaxPause: time.Minute})
			callAtOnce(t, c, 1, "/busy")
			callAtOnce(t, c, 1, "/")
			if waited := time.Since(p.start); waited > time.Minute+time.Millisecond {
				t.Errorf("paused for %v", waited)
			}
		})
	})
}

func TestPauseHoldsSleepersAndEndsWithoutAStampede(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider().asksToWait(429, http.Header{"Retry-After": {"5"}})
		p.travel = func() time.Duration { return 100 * time.Millisecond }
		c := p.client(t, httplimit.TransportConfig{Count: 4, Per: time.Second})
		go callAtOnce(t, c, 4, "/busy") // four pauses, which must not add up
		synctest.Wait()
		callAtOnce(t, c, 4, "/")
		p.wantArrivals(t, 100, 100, 100, 100, 5200, 5450, 5700, 5950)
	})
}

func TestKeysHaveTheirOwnQuotaAndPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider().asksToWait(429, http.Header{"Retry-After": {"5"}})
		c := p.client(t, httplimit.TransportConfig{
			Count: 10, Per: time.Second, Jitter: 50 * time.Millisecond,
			Key:  func(r *http.Request) string { return r.URL.Path },
			Cost: func(*http.Request) int64 { return 5 },
		})
		callAtOnce(t, c, 1, "/busy")
		callAtOnce(t, c, 3, "/other")
		p.wantArrivals(t, 0, 0, 0, 1050)
	})
}

func TestTransportGivesUpWithoutSending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider()
		c := p.client(t, httplimit.TransportConfig{Count: 1, Per: time.Minute})
		callAtOnce(t, c, 1, "/")
		impatient := &http.Client{Transport: c.Transport, Timeout: time.Second}
		wantNoTurn := func(when string) {
			if err := callProvider(t.Context(), impatient, "/"); !errors.Is(err, tidegate.ErrNoTurn) || time.Since(p.start) > 0 {
				t.Errorf("%s: got %v after %v, want ErrNoTurn at once", when, err, time.Since(p.start))
			}
		}
		wantNoTurn("alone")

		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		for range 2 {
			go func() { ended <- callProvider(ctx, c, "/") }()
		}
		synctest.Wait()
		wantNoTurn("behind others")
		cancel()
		for range 2 {
			if err := <-ended; !errors.Is(err, context.Canceled) {
				t.Errorf("a cancelled request returned %v", err)
			}
		}
		callAtOnce(t, c, 1, "/")
		p.wantArrivals(t, 0, 61000)
	})
}

func TestUnsentRequestHasItsBodyClosed(t *testing.T) {
	c := newProvider().client(t, httplimit.TransportConfig{Count: 5, Per: time.Second, Cost: func(*http.Request) int64 { return 6 }})
	body, writer := io.Pipe()
	if _, err := c.Post("http://provider.test", "text/plain", body); !errors.Is(err, tidegate.ErrNeverFits) { //nolint:bodyclose // there is no response
		t.Fatalf("got %v, want ErrNeverFits", err)
	}
	if _, err := writer.Write([]byte("x")); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("writing the body returned %v", err)
	}
}

func TestNewTransportChecksItsConfig(t *testing.T) {
	for want, c := range map[string]httplimit.TransportConfig{
		"nothing through": {Per: time.Second},
		"burst 6":         {Count: 5, Per: time.Second, Burst: 6},
		"jitter":          {Count: 5, Per: time.Second, Jitter: -time.Second},
		"longest pause":   {Count: 5, Per: time.Second, MaxPause: tidegate.Month},
		"period":          {Count: 5, Per: 1000 * tidegate.Day},
	} {
		if _, err := httplimit.NewTransport(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}
