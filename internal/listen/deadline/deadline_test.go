package deadline

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestAReadFailsAtTheLastDeadlineSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, peer := net.Pipe()
		defer peer.Close()
		d, random := New(c.SetReadDeadline), rand.New(rand.NewPCG(1, 1))
		seconds := func(most int) time.Duration { return time.Duration(random.IntN(most)) * time.Second }
		for range 1000 {
			for range random.IntN(4) {
				d.Set([]time.Time{{}, time.Now().Add(seconds(20) - 3*time.Second)}[random.IntN(2)])
				time.Sleep(seconds(8))
			}
			wait := seconds(10)
			due := time.Now().Add(wait)
			if d.Set(due); random.IntN(2) == 0 {
				due = due.Add(time.Minute)
				d.Set(time.Time{})
				time.AfterFunc(wait+time.Minute, func() { d.Set(time.Unix(1, 0)) })
			}
			if _, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || !time.Now().Equal(due) {
				t.Fatalf("got %v, %v after the deadline", err, time.Since(due))
			}
		}
	})
}

func TestTheConnectionHearsOnlyOfADeadlineThatIsMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		d := New(func(time.Time) error { calls++; return nil })
		for range 100 {
			d.Set(time.Now().Add(10 * time.Second))
			time.Sleep(time.Second)
		}
		d.Stop()
		d.Set(time.Now().Add(time.Second))
		if time.Sleep(time.Hour); calls != 0 {
			t.Errorf("it was told %d times", calls)
		}
	})
}
