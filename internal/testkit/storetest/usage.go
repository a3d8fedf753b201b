package storetest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// Usage holds an empty store's totals and notices to [store.Total.Add]. If resends is set, batches
// are sent again, as after a lost reply, and so are corrections with marks.
func Usage(t *testing.T, s store.Usage, resends bool) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, r, now := t.Context(), rand.New(rand.NewPCG(1, 2)), time.Now()
	periods := []store.Period{{Rule: "a:b", Ends: now.Unix(), Days: 1}, {Rule: "a:b", Ends: now.Unix(), Days: 30}, {Rule: "a", Ends: 5, Days: 7}}
	totals, filed := map[store.Period]map[string]store.Total{}, map[store.Total]bool{}
	for _, p := range periods {
		totals[p] = map[string]store.Total{}
	}
	var sent []*store.UsageBatch
	marked := map[store.Mark]bool{}
	const filling = 17 // batches of new keys, enough for two pages in a partition of Redis
	for sequence := range int64(filling + 12) {
		b := &store.UsageBatch{Writer: fmt.Sprint("node", sequence%2), Sequence: sequence + 1}
		first, last := 1000*sequence, 1000*(sequence+1)
		if sequence >= filling {
			first, last = 0, 20
		}
		for key := first; key < last; key++ {
			e := &store.UsageEntry{
				Period: periods[0], Key: fmt.Sprint("é |", key), Starts: 1 + r.Int64N(3), Amount: r.Int64N(50) - 5, Expires: now.Unix() + 3600,
				Terms: store.Terms{At: 1 + r.Int64N(9), Limit: pick[int64](r, store.NoLimit, 0, 100, 250), Plan: pick(r, "", "pro"), Currency: pick(r, "", "usd")},
			}
			if sequence >= filling {
				e.Period, e.Shares, e.Credit = pick(r, periods...), []int64{50, 100}, pick[int64](r, 0, 0, 0, 30)
				e.Amount = pick(r, e.Amount, e.Amount, e.Amount, store.MaxTotal/2+7)
			}
			if resends && sequence >= filling && key%2 == 0 {
				e.Key = "é |2" // so that a batch has several entries for one total
				// A mark is of one ticket, and so of one period.
				series := fmt.Sprint(pick(r, "a.", "b."), e.Days)
				e.Once = store.Mark{Series: series, Serial: r.Uint64N(20) + pick[uint64](r, 0, store.MarksPerPage-10)}
				if marked[e.Once] {
					b.Entries = append(b.Entries, e)
					continue
				}
				marked[e.Once] = true
			}
			total := totals[e.Period][e.Key]
			for _, n := range total.Add(e, now) {
				filed[n.Total] = true
			}
			totals[e.Period][e.Key], b.Entries = total, append(b.Entries, e)
		}
		sent = append(sent, b)
		_, err := s.AddUsage(ctx, b)
		check(err)
		if resends {
			_, err := s.AddUsage(ctx, pick(r, sent...))
			check(err)
		}
	}

	listed, err := s.UsagePeriods(ctx, "a:b")
	if check(err); len(listed) != 2 || !slices.Contains(listed, periods[0]) || !slices.Contains(listed, periods[1]) {
		t.Errorf("the rule's periods are %v, want %v", listed, periods[:2])
	}
	for p, want := range totals {
		got, visits := map[string]store.Total{}, 0
		check(s.ScanUsage(ctx, p, func(total *store.Total) error { got[total.Key], visits = *total, visits+1; return nil }))
		if visits != len(want) || !maps.Equal(got, want) {
			t.Errorf("%v: a scan visited %d totals, which differ from the %d wanted", p, visits, len(want))
		}
		keys := []string{"é |3", "nobody", "é |7", "é |3"}
		read, err := s.ReadUsage(ctx, p, keys...)
		check(err)
		for i, key := range keys {
			if total, has := want[key]; has != (read[i] != nil) || has && *read[i] != total {
				t.Errorf("%v: read %+v for %q, want %+v", p, read[i], key, total)
			}
		}
	}
	noticesAreClaimedOnce(t, s, filed, check)
}

func noticesAreClaimedOnce(t *testing.T, s store.Usage, filed map[store.Total]bool, check func(error)) {
	claimAll := func() (all []store.Notice) {
		for {
			some, err := s.ClaimNotices(t.Context(), time.Hour)
			if check(err); len(some) == 0 {
				return all
			}
			all = append(all, some...)
		}
	}
	claimed := claimAll()
	if len(claimed) != len(filed) || slices.ContainsFunc(claimed, func(n store.Notice) bool { return !filed[n.Total] }) {
		t.Fatalf("claimed %d notices, which differ from the %d filed", len(claimed), len(filed))
	}
	check(s.RemoveNotice(t.Context(), claimed[0]))
	check(s.PostponeNotice(t.Context(), claimed[0], 0))
	check(s.PostponeNotice(t.Context(), claimed[1], 0))
	if again := claimAll(); !slices.Equal(again, claimed[1:2]) {
		t.Errorf("claimed %v again, want only %v", again, claimed[1])
	}
}
