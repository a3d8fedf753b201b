package httplimit_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/internal/testkit/crowdtest"
	"github.com/tidegate/tidegate/policy"
)

func roomRules(limit, room string) string {
	return fmt.Sprintf("rules:\n  - {name: sale, match: {path: /tickets/**}, limit: %s, waiting_room: %s}\n", limit, room)
}

// sale is a site behind a waiting room.
type sale struct {
	http.Handler
	policy *policy.Policy
	t      *testing.T
}

func openSale(t *testing.T, p *policy.Policy) sale {
	t.Helper()
	limit, err := httplimit.FromPolicy(p)
	if err != nil {
		t.Fatal(err)
	}
	return sale{limit(hello), p, t}
}

// inSale runs a test in virtual time.
func inSale(t *testing.T, rules string, test func(*testing.T, sale)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, openSale(t, newPolicy(t, rules))) })
}

const tickets = "/tickets/gala"

func (s sale) admits(v *crowdtest.Visitor) {
	s.t.Helper()
	wantAnswer(s.t, v.Get(s, tickets), http.StatusOK)
}

// holds returns the visitor's place, or 0 if they were given none.
func (s sale) holds(v *crowdtest.Visitor) int {
	s.t.Helper()
	w := v.Get(s, tickets)
	wantAnswer(s.t, w, http.StatusServiceUnavailable, "Content-Type: application/problem+json", "Cache-Control: no-store")
	var problem struct{ Place int }
	if err := json.Unmarshal(w.Body.Bytes(), &problem); err != nil || w.Header().Get("Retry-After") == "" {
		s.t.Fatalf("%v in %s, with %v", err, w.Body, w.Header())
	}
	return problem.Place
}

func (s sale) reload(rules string) {
	s.t.Helper()
	if err := s.policy.Reload("rules.yaml", []byte(rules)); err != nil {
		s.t.Fatal(err)
	}
}

// wantWithinRate checks every span between two admissions against a bucket.
func wantWithinRate(t *testing.T, entries []crowdtest.Entry, rate, burst float64) {
	t.Helper()
	for i, first := range entries {
		for j, last := range entries[i:] {
			if span := last.At - first.At; float64(j+1) > burst+rate*span.Seconds()+1 {
				t.Fatalf("%d got in within %v", j+1, span)
			}
		}
	}
}

func TestRoomAdmitsInOrderOfArrival(t *testing.T) {
	inSale(t, roomRules("10/s", "true"), func(t *testing.T, s sale) {
		crowd := crowdtest.Crowd{Path: tickets, Buyers: 1000, Bots: 20, Gap: 2 * time.Millisecond}
		entries := crowd.Run(26*time.Second, s)
		early, bots := crowd.Order(entries, 250)
		t.Logf("%d got in; of the first 250, %d came early and %d are bots", len(entries), early, bots)
		if early < 240 || bots > 0 {
			t.Fail()
		}
		wantWithinRate(t, entries, 10, 10)
	})
}

func TestRetryingFastGainsNothingInAShortLine(t *testing.T) {
	inSale(t, roomRules("10/s", "true"), func(t *testing.T, s sale) {
		crowd := crowdtest.Crowd{Path: tickets, Buyers: 30, Bots: 5, Gap: 10 * time.Millisecond}
		if _, bots := crowd.Order(crowd.Run(time.Minute, s), 20); bots > 0 {
			t.Errorf("%d bots are among the first 20", bots)
		}
	})
}

func TestRetryingFastPassesNobodyInALongLine(t *testing.T) {
	inSale(t, roomRules("10/s", "true"), func(t *testing.T, s sale) {
		crowd := crowdtest.Crowd{Path: tickets, Buyers: 200, Gap: 33 * time.Millisecond, Punctual: true}
		crowd.Hasty = func(arrival int) bool { return arrival%4 == 3 }
		entries, gained := crowd.Run(time.Minute, s), 0
		for rank, e := range entries {
			if crowd.Hasty(e.Arrival) {
				gained += e.Arrival - rank
			}
		}
		if each := float64(gained) / 50; each > 1 || len(entries) != crowd.Buyers {
			t.Errorf("%d got in, and the hasty gained %.1f places each", len(entries), each)
		}
	})
}

func TestRoomPassesOnThePlacesOfThoseWhoLeave(t *testing.T) {
	for _, c := range []struct {
		limit       string
		rate, leave float64
		span        time.Duration
	}{
		{"10/s", 10, 0.5, 10 * time.Second},
		{"10/s, burst: 1", 10, 0.5, 30 * time.Second},
		{"10/s, algorithm: sliding-log", 10, 0.5, 20 * time.Second},
		{"2/s", 2, 0.85, 3 * time.Minute},
		{"1/min", 1.0 / 60, 0.5, 40 * time.Minute},
	} {
		t.Run(c.limit, func(t *testing.T) {
			inSale(t, roomRules(c.limit, "true"), func(t *testing.T, s sale) {
				turns := c.rate * c.span.Seconds()
				entries := crowdtest.Crowd{Path: tickets, Buyers: int(1.5 * turns / (1 - c.leave)), Gap: time.Millisecond, Leave: c.leave}.Run(c.span, s)
				var waited float64
				for _, e := range entries {
					if e.Waited {
						waited++
					}
				}
				if t.Logf("%g of %g turns were used", waited, turns); waited < 0.9*turns || waited > turns {
					t.Fail()
				}
			})
		})
	}
}

func TestNobodySeesTheRoomBelowTheRate(t *testing.T) {
	inSale(t, roomRules("10/s", "true"), func(t *testing.T, s sale) {
		calm := crowdtest.Crowd{Path: tickets, Buyers: 200, Gap: 125 * time.Millisecond}
		seenAfter := func(from time.Duration) {
			t.Helper()
			entries := calm.Run(time.Minute, s)
			for _, e := range entries {
				if arrived := time.Duration(e.Arrival) * calm.Gap; e.Waited && arrived >= from || len(entries) != calm.Buyers {
					t.Fatalf("%d got in, and %+v", len(entries), e)
				}
			}
		}
		seenAfter(0)
		crowdtest.Crowd{Path: tickets, Buyers: 60, Leave: 1}.Run(time.Second, s)
		seenAfter(10 * time.Second) // the line dissolves though people keep coming
		crowdtest.Crowd{Path: tickets, Buyers: 2000, Leave: 1}.Run(time.Second, s)
		time.Sleep(5 * time.Minute)
		seenAfter(0) // and one that everybody has left is gone
	})
}

func TestNewcomerCannotTakeTheTurnOfOneWhoWaits(t *testing.T) {
	inSale(t, roomRules("1/s", "true"), func(_ *testing.T, s sale) {
		first, second, third := crowdtest.NewVisitor(1), crowdtest.NewVisitor(2), crowdtest.NewVisitor(3)
		s.admits(first)
		s.holds(second)
		time.Sleep(2 * time.Second)
		s.holds(third)
		s.admits(second)
		s.admits(first)
		wantAnswer(s.t, third.Get(s, "/about"), http.StatusOK, "Set-Cookie: ")
	})
}

func TestSessionLastsWhileItIsUsed(t *testing.T) {
	inSale(t, roomRules("1/day", "{session: 1min, requests: 5/s}"), func(t *testing.T, s sale) {
		v := crowdtest.NewVisitor(1)
		for range 5 {
			s.admits(v)
			time.Sleep(time.Minute - time.Second)
		}
		for range 5 {
			s.admits(v)
		}
		wantAnswer(t, v.Get(s, tickets), http.StatusTooManyRequests)
		time.Sleep(70 * time.Second)
		s.holds(v)
	})
}

func TestCopiedCookieAdmitsNoCrowd(t *testing.T) {
	inSale(t, roomRules("1/min", "true"), func(t *testing.T, s sale) {
		copiesAdmitted := func(cookies map[string]string) (n int) {
			for i := range 50 {
				v := crowdtest.NewVisitor(100 + i)
				if v.Cookies = maps.Clone(cookies); v.Get(s, tickets).Code == http.StatusOK {
					n++
				}
			}
			return n
		}
		in, waiting := crowdtest.NewVisitor(1), crowdtest.NewVisitor(2)
		s.admits(in)
		s.holds(waiting)
		if n := copiesAdmitted(in.Cookies); n != 3 {
			t.Errorf("%d copies of a session got in", n)
		}
		time.Sleep(time.Minute)
		if n := copiesAdmitted(waiting.Cookies); n != 3 {
			t.Errorf("%d copies of a place got in", n)
		}
		s.admits(in)
		s.admits(waiting)
	})
}

// atOnce sends n requests that all leave before any is answered, and counts the answers by status.
func (s sale) atOnce(v *crowdtest.Visitor, n int, headers ...string) map[int]int {
	statuses, before := map[int]int{}, maps.Clone(v.Cookies)
	for range n {
		one := crowdtest.Visitor{Addr: v.Addr, Cookies: maps.Clone(before)}
		w := one.Send(s, request(tickets, headers...))
		if statuses[w.Code]++; w.Header().Get("Set-Cookie") != "" {
			v.Cookies = one.Cookies
		}
	}
	return statuses
}

func TestRequestsAtOnceFromANewAddressAreOneMove(t *testing.T) {
	inSale(t, roomRules("1/day", "true"), func(t *testing.T, s sale) {
		v := crowdtest.NewVisitor(1)
		s.admits(v)
		v.Addr = v.Addr.Next()
		if got := s.atOnce(v, 6); got[http.StatusOK] != 6 {
			t.Errorf("statuses %v", got)
		}
		s.admits(v)
	})
}

func TestPartsOfAPageAreOneVisitor(t *testing.T) {
	part := func(kind string) []string { return []string{"Sec-Fetch-Mode: cors", "Sec-Fetch-Dest: " + kind} }
	inSale(t, roomRules("2/h", "{requests: 40/h}"), func(t *testing.T, s sale) {
		first, third := crowdtest.NewVisitor(1), crowdtest.NewVisitor(3)
		if got := s.atOnce(first, 30, part("image")...); got[http.StatusOK] != 30 {
			t.Errorf("below the rate, statuses %v", got)
		}
		s.admits(crowdtest.NewVisitor(2))

		s.atOnce(crowdtest.NewVisitor(4), 30, part("manifest")...)
		if got := s.atOnce(third, 30, part("empty")...); got[http.StatusServiceUnavailable] != 30 {
			t.Errorf("above the rate, statuses %v", got)
		}
		if place, next := s.holds(third), s.holds(crowdtest.NewVisitor(5)); place != 1 || next != 2 {
			t.Errorf("the page has place %d, and the next visitor %d", place, next)
		}

		// Parts that come late still go in, but no more than a session could send, and not for long.
		if got := s.atOnce(crowdtest.NewVisitor(1), 50, part("empty")...); got[http.StatusOK] == 0 || got[http.StatusTooManyRequests] < 10 {
			t.Errorf("once there is a line, statuses %v", got)
		}
		time.Sleep(10 * time.Second)
		wantAnswer(t, crowdtest.NewVisitor(1).Send(s, request(tickets, part("image")...)), http.StatusServiceUnavailable)
		s.admits(first)
	})
}

func TestPlaceThatWasCalledOutlastsAPause(t *testing.T) {
	inSale(t, roomRules("1/s", "true"), func(t *testing.T, s sale) {
		first, second := crowdtest.NewVisitor(1), crowdtest.NewVisitor(2)
		s.admits(crowdtest.NewVisitor(3))
		s.holds(first)
		time.Sleep(900 * time.Millisecond)
		s.holds(second) // whose request calls the first
		s.reload(roomRules("0/s", "true"))
		for range 4 {
			time.Sleep(30 * time.Minute)
			if a, b := s.holds(first), s.holds(second); a > b {
				t.Fatalf("the first has place %d, and the second %d", a, b)
			}
			s.holds(crowdtest.NewVisitor(4))
		}
	})
}

func TestPlaceClaimsOneTurn(t *testing.T) {
	inSale(t, roomRules("1/min", "{session: 1min}"), func(_ *testing.T, s sale) {
		v := crowdtest.NewVisitor(1)
		s.admits(crowdtest.NewVisitor(2))
		s.holds(v)
		place := maps.Clone(v.Cookies)
		again := func() *crowdtest.Visitor { return &crowdtest.Visitor{Addr: v.Addr, Cookies: maps.Clone(place)} }
		time.Sleep(50 * time.Second)
		s.holds(v) // which books the turn
		s.holds(again())
		time.Sleep(10 * time.Second)
		s.admits(again())
		s.admits(v)
		time.Sleep(2 * time.Minute)
		s.admits(crowdtest.NewVisitor(3))
		s.holds(again())
	})
}

func TestAddressHoldsFewPlaces(t *testing.T) {
	inSale(t, roomRules("1/s", "{per_address: 2}"), func(t *testing.T, s sale) {
		s.admits(crowdtest.NewVisitor(1))
		first := crowdtest.NewVisitor(1)
		got := []int{s.holds(first), s.holds(crowdtest.NewVisitor(1)), s.holds(crowdtest.NewVisitor(1)), s.holds(crowdtest.NewVisitor(2))}
		time.Sleep(time.Second)
		s.admits(first)
		if back := s.holds(crowdtest.NewVisitor(1)); fmt.Sprint(got) != "[1 2 0 3]" || back == 0 {
			t.Errorf("places %v, and %d after one was claimed", got, back)
		}
	})
}

func TestCookieIsGoodOnlyAsItWasMade(t *testing.T) {
	rules := roomRules("1/day", "true") + "  - {name: 'other:one', match: {path: /other}, limit: 1/s, waiting_room: true}\n"
	inSale(t, rules, func(t *testing.T, s sale) {
		v := crowdtest.NewVisitor(1)
		secure := v.Send(s, request(tickets, "X-Forwarded-Proto: https")).Header().Get("Set-Cookie")
		if !strings.HasSuffix(secure, "; Path=/; Max-Age=661; HttpOnly; Secure; SameSite=None") {
			t.Errorf("the cookie is %q", secure)
		}
		wantAnswer(t, v.Get(s, "/other"), http.StatusOK)
		genuine, other := v.Cookies["tidegate_room_sale"], v.Cookies["tidegate_room_other~one"]
		if other == "" {
			t.Fatal(v.Cookies)
		}
		for _, value := range []string{other, genuine[:len(genuine)-4], "w1..", ""} {
			v.Cookies["tidegate_room_sale"] = value
			s.holds(v)
		}
	})
}

func TestLineFormsBeforeTheSaleAndKeepsItsOrderWhenItOpens(t *testing.T) {
	inSale(t, roomRules("0/s", "true"), func(t *testing.T, s sale) {
		time.AfterFunc(15*time.Second, func() {
			if room := s.policy.Stats().Rules[0].Room; room != (policy.RoomStats{Waiting: 510}) {
				t.Errorf("the room is %+v", room)
			}
			s.reload(roomRules("10/s", "true"))
		})
		crowd := crowdtest.Crowd{Path: tickets, Buyers: 500, Bots: 10, Gap: 20 * time.Millisecond}
		entries := crowd.Run(40*time.Second, s)
		if early, bots := crowd.Order(entries, 200); early < 185 || bots > 0 || entries[0].At < 15*time.Second {
			t.Errorf("of the first 200, %d came early and %d are bots; the first was %+v", early, bots, entries[0])
		}
	})
}

func TestRoomAndOtherRulesKeepEachOthersQuota(t *testing.T) {
	inSale(t, roomRules("2/min", "true")+"  - {name: each, key: ip, limit: 1/day}\n", func(t *testing.T, s sale) {
		s.admits(crowdtest.NewVisitor(1))
		wantAnswer(t, crowdtest.NewVisitor(1).Get(s, tickets), http.StatusTooManyRequests, "Set-Cookie: ")
		s.admits(crowdtest.NewVisitor(2))
		v := crowdtest.NewVisitor(3)
		for range 30 {
			s.holds(v)
			time.Sleep(time.Second)
		}
		s.admits(v)
	})
}

func TestRoomInShadowShowsNoSign(t *testing.T) {
	inSale(t, roomRules("1/day, shadow: true", "true"), func(t *testing.T, s sale) {
		for i := range 3 {
			wantAnswer(t, crowdtest.NewVisitor(i).Get(s, tickets), http.StatusOK, "Set-Cookie: ")
		}
	})
}

func TestRoomsOwnPage(t *testing.T) {
	dir := t.TempDir()
	load := func(page string) (*policy.Policy, error) {
		if err := os.WriteFile(filepath.Join(dir, "wait.html"), []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
		return policy.Parse(filepath.Join(dir, "rules.yaml"), []byte(roomRules("1/2h", "{page: wait.html}")))
	}
	if _, err := load("\xff\xfe<\x00p\x00"); err == nil || !strings.Contains(err.Error(), "not UTF-8") {
		t.Errorf("a page in UTF-16: %v", err)
	}
	p, err := load("{{place}}, {{wait}}, {{theirs}}: {{message}}")
	if err != nil {
		t.Fatal(err)
	}
	s := openSale(t, p)
	s.admits(crowdtest.NewVisitor(1))
	form := httptest.NewRequest(http.MethodPost, tickets+"?row=2", nil)
	form.Header.Set("Accept", "text/html")
	w := send(s, form)
	wantAnswer(t, w, http.StatusServiceUnavailable, "Refresh: 30; url=?row=2", "Retry-After: 30", "Cache-Control: no-store")
	if want := "1, About 2 hours, {{theirs}}: What you sent has not been received"; !strings.HasPrefix(w.Body.String(), want) {
		t.Errorf("the page is %q", w.Body)
	}
}

func TestRoomsThatCannotWork(t *testing.T) {
	for rules, want := range map[string]string{
		"rules: [{name: r, waiting_room: true}]":            "needs a limit",
		roomRules("1/s, key: ip", "true"):                   "can have no key",
		roomRules("1/s, queue: {size: 1}", "true"):          "can have no queue",
		roomRules("1/s, algorithm: leaky-bucket", "true"):   "already spaces",
		roomRules("1/s", "{session: 1ms}"):                  "from a second",
		roomRules("1/s", "{requests: 0/s}"):                 "at least one request",
		roomRules("1/s", "{sesion: 1min}"):                  `"session"`,
		roomRules("1/s", "{page: no-such-page-at-all.htm}"): "no-such-page-at-all.htm",
	} {
		if _, err := policy.Parse("rules.yaml", []byte(rules)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rules, err, want)
		}
	}
	other := policy.FrontEnd{Name: "it", Can: ^policy.ServesWaitingRooms}
	if err := newPolicy(t, roomRules("1/s", "true")).Attach(other); err == nil || !strings.Contains(err.Error(), "waiting room") {
		t.Errorf("a front end with no cookies: %v", err)
	}
}
