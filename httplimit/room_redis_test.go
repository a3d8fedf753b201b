package httplimit_test

import (
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/decide/room"
	"github.com/tidegate/tidegate/internal/testkit/crowdtest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/policy"
	"github.com/tidegate/tidegate/redisstore"
)

// saleOn returns a node of a fleet.
func saleOn(t *testing.T, url, rules string) (sale, *redisstore.Store) {
	t.Helper()
	store, err := redisstore.Open(url + "?timeout=20s")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	p, err := policy.Parse("rules.yaml", []byte(rules), policy.WithStore(store))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return openSale(t, p), store
}

func TestNodesShareOneLine(t *testing.T) {
	redis, shut := redistest.Start(t), roomRules("0/h", "true")
	a, store := saleOn(t, redis.URL(), shut)
	b, _ := saleOn(t, redis.URL(), shut)
	nodes := []sale{a, b}
	var line []*crowdtest.Visitor
	for i := range 20 {
		if line = append(line, crowdtest.NewVisitor(i)); nodes[i%2].holds(line[i]) != i+1 {
			t.Fatalf("visitor %d has another place", i+1)
		}
	}

	before, began := store.Stats().Operations, time.Now()
	for i := range 1000 {
		if place := a.holds(line[i%20]); place != i%20+1 {
			t.Fatalf("visitor %d has place %d", i%20+1, place)
		}
	}
	const opsPerReading = 4
	if ops, readings := store.Stats().Operations-before, int64(time.Since(began)/room.ReadEvery)+1; ops > opsPerReading*readings {
		t.Errorf("%d operations on Redis in %d readings", ops, readings)
	}

	redis.Do("FLUSHALL")
	if place := a.holds(crowdtest.NewVisitor(20)); place != 21 {
		t.Errorf("after Redis lost the line, a newcomer has place %d", place)
	}

	for _, node := range nodes {
		node.reload(roomRules("3600/h", "true"))
	}
	place := &crowdtest.Visitor{Addr: line[0].Addr, Cookies: map[string]string{"tidegate_room_sale": line[0].Cookies["tidegate_room_sale"]}}
	redistest.Eventually(t, "the first visitor gets in", func() bool { return line[0].Get(b, tickets).Code == http.StatusOK })
	a.admits(line[0])
	redistest.Eventually(t, "so does their other tab", func() bool { return place.Get(a, tickets).Code == http.StatusOK })
}

func TestRoomWhileRedisIsDown(t *testing.T) {
	for onError, newcomer := range map[string]int{"local": 503, "deny": 503, "allow": 200} {
		t.Run(onError, func(t *testing.T) {
			redis := redistest.Start(t)
			s, _ := saleOn(t, redis.URL(), roomRules("1/h, on_store_error: "+onError, "true"))
			in, waiting := crowdtest.NewVisitor(1), crowdtest.NewVisitor(2)
			s.admits(in)
			s.holds(waiting)
			redis.Kill()
			time.Sleep(room.ReadEvery)
			s.admits(in)
			if place := s.holds(waiting); place != 1 {
				t.Errorf("the waiting visitor has place %d", place)
			}
			wantAnswer(t, crowdtest.NewVisitor(3).Get(s, tickets), newcomer)
		})
	}
}

// After a few refusals a node answers for Redis, and then it knows nothing of the client that asks.
func TestMoveIsKnownWhileCopiesAreRefused(t *testing.T) {
	s, _ := saleOn(t, redistest.Start(t).URL(), roomRules("1/day", "true"))
	v := crowdtest.NewVisitor(0)
	s.admits(v)
	copyAt := func(n int) *crowdtest.Visitor {
		return &crowdtest.Visitor{Addr: crowdtest.NewVisitor(n).Addr, Cookies: maps.Clone(v.Cookies)}
	}
	for n := range 10 {
		copyAt(1+n).Get(s, tickets)
	}
	s.admits(copyAt(1))
}
