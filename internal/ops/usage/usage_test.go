package usage

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/diskstore"
	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/testkit/storetest"
)

var (
	quiet  = slog.New(slog.DiscardHandler)
	period = store.Period{Rule: "monthly", Ends: 4e9, Days: 30}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func charge(amount int64) *store.UsageEntry {
	return &store.UsageEntry{Period: period, Key: "acme", Starts: 1, Terms: store.Terms{Limit: 10}, Amount: amount, Shares: []int64{80}, Expires: 5e9}
}

func openDisk(t *testing.T) *diskstore.Store {
	t.Helper()
	s, err := diskstore.Open(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func TestInMemoryKeepsUsage(t *testing.T) { storetest.Usage(t, InMemory(1e6, quiet), false) }

// unanswered is a store whose replies can be lost, after it has done what it was asked.
type unanswered struct {
	store.Usage
	losing atomic.Bool
}

func (u *unanswered) AddUsage(ctx context.Context, b *store.UsageBatch) (bool, error) {
	filed, err := u.Usage.AddUsage(ctx, b)
	if u.losing.Load() {
		return false, errors.New("no answer")
	}
	return filed, err
}

func TestCloseReportsUsageThatNothingTook(t *testing.T) {
	shared := &unanswered{Usage: InMemory(10, quiet)}
	shared.losing.Store(true)
	l, err := Open(shared, nil, quiet)
	check(t, err)
	l.Start()
	l.Add(charge(1))
	if err := l.Close(); err == nil || !strings.Contains(err.Error(), "lost") {
		t.Errorf("Close returned %v", err)
	}
}

func TestANoticeIsRetriedForThreeDays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := Open(InMemory(10, quiet), nil, quiet)
		check(t, err)
		var tries []time.Duration
		began := time.Now()
		l.DeliverTo(func(context.Context, store.Notice) error {
			tries = append(tries, time.Since(began))
			return errors.New("down")
		})
		l.Start()
		l.Add(charge(9))
		time.Sleep(100 * 365 * 24 * time.Hour) // which an idle ledger must sleep through
		check(t, l.Close())
		if last := slices.Max(tries); len(tries) > 120 || tries[1] > 3*time.Second || last < giveUpAfter || last > giveUpAfter+2*mostWait {
			t.Errorf("%d tries, the second after %v and the last after %v", len(tries), tries[1], last)
		}
	})
}

func TestOnlyA2xxDelivers(t *testing.T) {
	for status, want := range map[int]string{204: "", 307: "answered 307", 410: errGone.Error(), 500: "answered 500"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/moved" {
				w.Header().Set("Location", "/moved")
				w.WriteHeader(status)
			}
		}))
		receive, err := WebhookReceiver(server.URL, "whsec_c2VjcmV0")
		check(t, err)
		if err := receive(t.Context(), store.Notice{}); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("status %d gave %v, want %q", status, err, want)
		}
		server.Close()
	}
}

func TestAKeyStaysTextInASpreadsheet(t *testing.T) {
	for key, want := range map[string]string{"=1+1": "'=1+1", " +1": "' +1", "-2": "'-2", "@x": "'@x", "'a": "''a", "a=b": "a=b", "": ""} {
		if got := (&Row{Key: key}).Cells()[1]; got != want {
			t.Errorf("%q is written %q, want %q", key, got, want)
		}
	}
}

func FuzzANoticeIsReadAsItWasWritten(f *testing.F) {
	f.Add("acme", int64(5))
	f.Add("two\nlines \xff", int64(-1))
	f.Add(strings.Repeat("é", 400), int64(0))
	f.Fuzz(func(t *testing.T, key string, used int64) {
		_, _ = store.ParseNotice(key) // must not panic
		name := Name(key)
		if len(name) > longestName || strings.ToValidUTF8(name, "") != name || strings.Contains(name, "\n") || name == Name(key+"x") {
			t.Errorf("%q is kept under %q", key, name)
		}
		n := store.Notice{Total: store.Total{Period: period, Key: name, Used: used}, Filed: 7}
		if got, err := store.ParseNotice(n.String()); got != n || err != nil {
			t.Errorf("read %+v and %v, want %+v", got, err, n)
		}
	})
}
