package replay

import (
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/offline/accesslog"
	"github.com/tidegate/tidegate/internal/offline/simulate"
)

// summary is what is known of the requests once all are read.
type summary struct {
	requests, wholeSeconds, timed int64
	first, last                   int64
}

func (s *summary) add(more summary) {
	if s.requests == 0 {
		*s = more
	} else if more.requests > 0 {
		*s = summary{s.requests + more.requests, s.wholeSeconds + more.wholeSeconds, s.timed + more.timed, min(s.first, more.first), max(s.last, more.last)}
	}
}

func (s *summary) note(e *accesslog.Entry) {
	if s.requests++; s.requests == 1 {
		s.first = e.Time
	}
	s.first, s.last = min(s.first, e.Time), max(s.last, e.Time)
	if e.Time%int64(time.Second) == 0 {
		s.wholeSeconds++
	}
	if e.Duration != accesslog.NoDuration {
		s.timed++
	}
}

// traffic is what the requests show whatever the rules: which attributes they have, and their load.
type traffic struct {
	summary
	wanted *attributes
	// unseen has the attributes that no request has had yet.
	unseen []attr.Name

	// The load is measured in minutes from the first request.
	all, present, busiest load
}

// load is the requests with a duration that arrived in a minute.
type load struct {
	start, requests int64
	seconds         float64
}

func newTraffic(wanted *attributes) *traffic {
	t := &traffic{wanted: wanted, unseen: []attr.Name{{Kind: attr.IP}}}
	for kind, needed := range map[attr.Kind]bool{attr.Method: wanted.method, attr.Host: wanted.host, attr.Path: wanted.path} {
		if needed {
			t.unseen = append(t.unseen, attr.Name{Kind: kind})
		}
	}
	for _, name := range wanted.others {
		t.unseen = append(t.unseen, attr.ParseName(name))
	}
	t.present.start = -1
	return t
}

// resolution returns the step of the logs' clock. No server writes one between these two.
func (s *summary) resolution() time.Duration {
	if 2*s.wholeSeconds > s.requests {
		return time.Second
	}
	return time.Millisecond
}

func (t *traffic) see(r *request) {
	if len(t.unseen) > 0 {
		t.unseen = slices.DeleteFunc(t.unseen, func(name attr.Name) bool { return t.has(r, name) })
	}
	if t.present.start < 0 {
		t.present.start = r.time
	}
	if r.duration < 0 {
		return
	}
	if since := r.time - t.present.start; since >= int64(time.Minute) {
		t.present = load{start: r.time - since%int64(time.Minute)}
	}
	t.all.add(r.duration)
	if t.present.add(r.duration); t.present.seconds >= t.busiest.seconds {
		t.busiest = t.present
	}
}

func (l *load) add(d time.Duration) { l.requests, l.seconds = l.requests+1, l.seconds+d.Seconds() }

func (t *traffic) has(r *request, name attr.Name) bool {
	if name.Kind == attr.IP {
		return r.addr.IsValid()
	}
	v := attr.Values{Method: r.method, Host: r.host, Path: r.target}
	for i, value := range r.others {
		switch other := t.wanted.others[i]; {
		case value == "":
		case other == "header.Cookie":
			v.Header = map[string][]string{"Cookie": {value}}
		default:
			v.Pairs = append(v.Pairs, attr.Pair{Name: other, Value: value})
		}
	}
	return v.Get(name) != ""
}

// concurrency applies Little's law to the busiest minute, or to the whole of a shorter log.
// It returns nil if the logs have no durations.
func (t *traffic) concurrency() *Concurrency {
	b := t.busiest
	if b.seconds == 0 {
		return nil
	}
	interval := min(max(time.Duration(t.last-t.first)+t.resolution(), time.Second), time.Minute).Seconds()
	sizing, err := simulate.Size(float64(b.requests)/interval, time.Duration(b.seconds/float64(b.requests)*float64(time.Second)))
	if err != nil { // no service has that many in flight, so these are not its durations
		return nil
	}
	return &Concurrency{From: time.Unix(0, b.start).UTC(), Seconds: interval, Sizing: sizing}
}
