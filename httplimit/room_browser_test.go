package httplimit_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/internal/testkit/browsertest"
	"github.com/tidegate/tidegate/internal/testkit/crowdtest"
	"github.com/tidegate/tidegate/internal/testkit/e2e"
)

func TestBrowserWaitsAndIsLetIn(t *testing.T) {
	const long = "  - {name: long, match: {path: /long}, limit: 0/s, waiting_room: true}\n"
	p := newPolicy(t, roomRules("0/s", "true")+long)
	limit, err := httplimit.FromPolicy(p)
	if err != nil {
		t.Fatal(err)
	}
	entered := make(chan struct{}, 1)
	s := sale{limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><h1>Tickets</h1>")
		if r.URL.Path == tickets && len(entered) == 0 {
			entered <- struct{}{}
		}
	})), p, t}
	for i := range 2833 { // so far back that the page stays still while it is looked at
		crowdtest.NewVisitor(i).Get(s, "/long")
	}
	var polls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == tickets {
			polls.Add(1)
		}
		s.ServeHTTP(w, r)
	}))
	defer server.Close()

	page := browsertest.Open(t, server.URL+"/long")
	page.Do(chromedp.EmulateViewport(360, 720), chromedp.Reload())
	if text := browsertest.Eval[string](page, "document.querySelector('main').innerText"); !strings.Contains(text, "2,834") {
		t.Errorf("after a reload the page says %q", text)
	}
	if !browsertest.Eval[bool](page, "document.scripts.length == 0 && document.documentElement.scrollWidth <= 360") {
		t.Error("the page has a script, or is wider than a phone")
	}
	page.Screenshot("light")
	page.PreferColorScheme("dark")
	page.Screenshot("dark")

	page.Do(chromedp.Navigate(server.URL + tickets + "#seats"))
	e2e.Eventually(t, "the page reloads twice", func() bool { return polls.Load() > 2 })
	s.reload(roomRules("10/s", "true"))
	e2e.Eventually(t, "the browser is let in by itself", func() bool { return len(entered) > 0 })
}

func TestBrowserKeepsItsSessionThroughAPaymentOnAnotherSite(t *testing.T) {
	s := openSale(t, newPolicy(t, roomRules("1/day", "true")))
	statuses := make(chan int, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != tickets {
			_, _ = io.WriteString(w, "<!doctype html><form method=post></form>")
			return
		}
		r.Header.Set("X-Forwarded-Proto", "https") // browsers take localhost for secure
		answer := send(s, r)
		w.Header()["Set-Cookie"] = answer.Header()["Set-Cookie"]
		_, _ = io.WriteString(w, "<!doctype html>")
		statuses <- answer.Code
	}))
	defer server.Close()

	shop := strings.Replace(server.URL, "127.0.0.1", "localhost", 1) + tickets
	page := browsertest.Open(t, shop)
	page.Do(chromedp.Navigate(server.URL + "/pay"))
	browsertest.Eval[bool](page, "document.forms[0].action = '"+shop+"', setTimeout(() => document.forms[0].submit()), true")
	if before, after := <-statuses, <-statuses; before != http.StatusOK || after != http.StatusOK {
		t.Errorf("%d before the payment, and %d after", before, after)
	}
}
