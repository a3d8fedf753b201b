package policy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/decide/room"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

// Place is where a visitor stands in a waiting room.
type Place struct {
	// Rule is the room's rule.
	Rule *Rule
	// Number is 1 for the visitor who is next. It is 0 for one who could not be given a place,
	// as when their address holds too many or the store has failed.
	Number int64
	// Wait is how long they will wait if nobody ahead leaves. It is 0 if that is not known.
	Wait time.Duration
	// Page is the rule's own HTML, if it has any.
	Page string
}

const (
	passKind = "w1"
	// placelessPoll is when a visitor who was given no place should try again.
	placelessPoll = 10 * time.Second
)

// A visit is a request's dealings with one waiting room.
type visit struct {
	rule    *Rule
	pass    *room.Pass // nil for a newcomer who is trying for a free turn
	changed bool       // the visitor has to be sent the pass
}

// Cookies returns the cookies that the response must set, whether or not the request was allowed.
// They hold the visitor's places and sessions in waiting rooms.
func (d *Decision) Cookies(ctx context.Context) (cookies []*http.Cookie) {
	for _, v := range d.visits {
		if v.changed {
			data, _ := json.Marshal(v.pass) // its times are near the present, so it always encodes
			cookies = append(cookies, &http.Cookie{
				Name: v.rule.room.cookie, Value: d.policy.keyring.Seal(ctx, passKind, data),
				Path: "/", MaxAge: int(v.pass.Expires.Sub(d.policy.now())/time.Second) + 1, HttpOnly: true, SameSite: http.SameSiteLaxMode,
			})
		}
	}
	return cookies
}

// admitThroughRooms is [Decision.admit] for a request that may meet a waiting room. One who waits
// meets no other limit, so that polls neither use quota nor reach the store.
func (d *Decision) admitThroughRooms(ctx context.Context, w waiting) error {
	for i := range d.Limits {
		if s := &d.Limits[i]; s.isAtRoom() && d.Place == nil {
			if err := d.visit(ctx, s); err != nil {
				return err
			}
		}
	}
	if d.Place == nil {
		if err := d.admit(ctx, w, false); err != nil {
			return err
		}
		if err := d.receiveNewcomer(ctx); err != nil {
			return err
		}
	}
	if d.Place != nil {
		d.Limits = slices.DeleteFunc(d.Limits, func(s Status) bool { return s.Reason != Waiting })
		d.Outcome, d.RetryAfter, d.Fallback = Unavailable, d.Limits[0].RetryAfter, nil
	}
	return nil
}

// isAtRoom is false for what costs nothing, such as a preflight, and for a limit that an override has lifted.
func (s *Status) isAtRoom() bool {
	return s.Rule.room != nil && s.mode == Charge && s.Cost > 0 && s.meter != nil && !s.Repeat
}

// visit makes the visitor wait, or else leaves the status to be charged: to the visitor's session
// or, for a newcomer who finds no line, to the rule's limit.
func (d *Decision) visit(ctx context.Context, s *Status) (err error) {
	v := visit{rule: s.Rule, pass: d.passFor(ctx, s.Rule)}
	if v.pass != nil && v.pass.IsPlace() {
		err = d.poll(ctx, s, &v)
	}
	if err == nil && v.pass != nil && !v.pass.IsPlace() {
		err = d.enter(ctx, s, &v)
	}
	if w := s.Rule.room; err == nil && v.pass == nil {
		w.read(ctx, d.policy, s.meter, true)
		switch open := w.IsOpen(d.policy.now()); {
		case d.partOfPage() != "":
			err = d.receivePart(ctx, s, &v, open)
		case !open:
			err = d.join(ctx, s, &v)
		}
	}
	d.visits = append(d.visits, v)
	return err
}

// passFor returns nil if the request has no pass for the rule's room that is genuine and current.
func (d *Decision) passFor(ctx context.Context, r *Rule) *room.Pass {
	cookie, err := (&http.Request{Header: d.values.Header}).Cookie(r.room.cookie)
	if err != nil {
		return nil
	}
	pass := new(room.Pass)
	data, err := d.policy.keyring.Open(ctx, passKind, cookie.Value)
	if err != nil || json.Unmarshal(data, pass) != nil || pass.Rule != r.Name || !d.policy.now().Before(pass.Expires) {
		return nil
	}
	return pass
}

func (d *Decision) newPass(r *Rule) *room.Pass {
	return &room.Pass{Rule: r.Name, ID: rand.Text(), Clients: []uint32{d.client()}}
}

func (d *Decision) client() uint32 {
	address, _ := d.key(byAddress)
	return room.Client(address, d.values.Header.Get("User-Agent"))
}

// partOfPage returns what a browser wants the request for, such as "image", unless that is a page itself.
func (d *Decision) partOfPage() string {
	if d.values.Header.Get("Sec-Fetch-Mode") == "navigate" {
		return ""
	}
	return d.values.Header.Get("Sec-Fetch-Dest")
}

// receivePart takes the parts of a page, which a browser asks for together, as one newcomer. Only the
// first gets a cookie, so a client that pretends to be a browser gains no more than one session gives.
func (d *Decision) receivePart(ctx context.Context, s *Status, v *visit, open bool) error {
	address, _ := d.key(byAddress)
	client := fmt.Sprint(address, " ", d.client())
	entered, waits := mark{s.Rule.room.pages, client}, mark{s.Rule.room.pages, client + " waits"}
	if open {
		if first, err := entered.set(ctx, s.meter, ""); err != nil {
			return err
		} else if first {
			v.pass = d.newPass(s.Rule)
			return d.enter(ctx, s, v)
		}
	}
	if follows, err := entered.isSet(ctx); err != nil || follows {
		v.pass = &room.Pass{ID: client}
		s.chargeTo(v.pass)
		return err
	}
	if d.partOfPage() == "empty" { // a script's call, which unlike an image can be made again
		if first, err := waits.set(ctx, nil, ""); err != nil {
			return err
		} else if first {
			return d.join(ctx, s, v)
		}
	}
	d.hold(s, room.Standing{Poll: room.MinPoll})
	return nil
}

// join gives a newcomer the next place, if it can.
func (d *Decision) join(ctx context.Context, s *Status, v *visit) error {
	w := s.Rule.room
	address, _ := d.key(byAddress)
	number, storeFailed, err := w.issue(ctx, address)
	switch {
	case err != nil:
		return err
	case number > 0:
		v.pass = d.newPass(s.Rule)
		v.pass.Number, v.pass.Address = number, address
		d.keepPlace(s, v)
	case !storeFailed || s.meter.OnStoreError != engine.FailAllow:
		d.hold(s, room.Standing{Poll: placelessPoll})
	}
	d.Degraded = d.Degraded || storeFailed
	return nil
}

// poll answers a visitor who has a place, and turns it into a session once it has been called.
func (d *Decision) poll(ctx context.Context, s *Status, v *visit) error {
	w, place := s.Rule.room, v.pass
	w.read(ctx, d.policy, s.meter, false)
	w.Learn(room.Counts{Issued: place.Number, Called: place.Called})
	if d.policy.now().Before(place.From) || !w.MayClaim(place.Number, claimPatience) {
		d.keepPlace(s, v)
		return nil
	}
	wait, booked, err := w.claim(ctx, s.meter, place)
	if !booked {
		d.hold(s, w.StandingOf(place.Number)) // with no new life, which could outlast the memory of a claim
		return err
	}
	now := d.policy.now()
	v.pass, v.changed = &room.Pass{Rule: place.Rule, ID: place.ID, Clients: place.Clients, From: now.Add(room.InPolls(wait))}, true
	if v.pass.Renew(v.pass.From, s.Rule.spec.WaitingRoom.Session); !now.Before(v.pass.Expires) {
		v.pass, v.changed = nil, false // it was claimed so long ago that its session is over
	}
	return nil
}

func (d *Decision) keepPlace(s *Status, v *visit) {
	w, place, now := s.Rule.room, v.pass, d.policy.now()
	place.Called = w.Counts().Called
	v.changed = place.Renew(now, placeLife)
	at := w.StandingOf(place.Number)
	if at.Poll == room.MinPoll && !now.Before(place.From) {
		// Near the front, whoever asked early would hear the call before those who wait as told.
		place.From, v.changed = now.Add(room.MinPoll), true
	}
	d.hold(s, at)
}

// enter lets a session in once its turn has come. A client that the session cannot move to is a newcomer.
func (d *Decision) enter(ctx context.Context, s *Status, v *visit) error {
	w, session, now := s.Rule.room, v.pass, d.policy.now()
	if wait := session.From.Sub(now); wait > 0 {
		d.hold(s, w.StandingOfTurn(wait))
		return nil
	}
	if client := d.client(); !session.Knows(client) {
		if moved, err := w.move(ctx, session, client); err != nil || !moved {
			v.pass, v.changed = nil, false
			return err
		}
		session.MoveTo(client)
		v.changed = true
	}
	if session.Renew(now, s.Rule.spec.WaitingRoom.Session) || !session.From.IsZero() {
		session.From, v.changed = time.Time{}, true // or a node with a slower clock would hold it back again
	}
	s.chargeTo(session)
	return nil
}

// chargeTo has the request count against a session, and not against the rule's limit.
func (s *Status) chargeTo(session *room.Pass) {
	s.meter, s.key, s.shard = s.Rule.room.requests, session.ID, session.ID
	s.Limit, s.Window = s.meter.Limit.Count, s.meter.Limit.Per
}

// receiveNewcomer gives a session to a newcomer who got a free turn, and a place to one who was
// refused only for want of one.
func (d *Decision) receiveNewcomer(ctx context.Context) error {
	for i := range d.visits {
		v := &d.visits[i]
		switch {
		case v.pass != nil:
		case d.Allowed():
			v.pass = d.newPass(v.rule)
			v.changed = v.pass.Renew(d.policy.now(), v.rule.spec.WaitingRoom.Session)
		case !slices.ContainsFunc(d.Limits, d.refusesOtherThanNewcomer):
			if s := d.worstUnder(v.rule); s.Refused() {
				v.rule.room.NoteRefusal(s.RetryAfter)
				return d.join(ctx, s, v)
			}
		}
	}
	return nil
}

func (d *Decision) refusesOtherThanNewcomer(s Status) bool {
	return s.Refused() && !s.Shadow && !slices.ContainsFunc(d.visits, func(v visit) bool { return v.rule == s.Rule && v.pass == nil })
}

// hold makes the visitor wait.
func (d *Decision) hold(s *Status, at room.Standing) {
	s.Reason, s.RetryAfter, s.Remaining = Waiting, at.Poll, 0
	d.Place = &Place{s.Rule, at.Place, at.Wait, s.Rule.spec.WaitingRoom.Page}
}
