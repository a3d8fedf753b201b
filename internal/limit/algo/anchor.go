package algo

import "time"

// IsMonthly reports whether the limit's windows are a calendar's months.
func (l *Limit) IsMonthly() bool { return l.calendar != nil && l.Per == Month }

// Anchored returns the limit with months that begin on a day from 1 to 31, or on the last day of a
// month that is too short. A limit that is not monthly is returned as it is.
//
// The day is no part of the shape, so a key has one state whatever its day. A window that has usage
// runs to its end, and the day places only the next one.
func (l *Limit) Anchored(day int) *Limit {
	if !l.IsMonthly() || day == l.Anchor() {
		return l
	}
	anchored := *l
	anchored.calendar = &calendar{unit: Month, zone: l.Zone, late: day - 1}
	return &anchored
}

// Anchor returns the day on which the limit's months begin. It is 1 for a limit that has none.
func (l *Limit) Anchor() int {
	if l.calendar == nil {
		return 1
	}
	return l.calendar.late + 1
}

// month returns the first date of the month that holds a date, and that of the next. Each is
// clamped from the anchor, so January 31 is followed by February 28 and then by March 31.
func (c *calendar) month(date time.Time) (first, next time.Time) {
	renewal := func(months time.Month) time.Time {
		last := time.Date(date.Year(), date.Month()+months+1, 0, 0, 0, 0, 0, time.UTC)
		return last.AddDate(0, 0, min(c.late+1-last.Day(), 0))
	}
	if first = renewal(0); first.After(date) {
		return renewal(-1), first
	}
	return first, renewal(1)
}

// WindowEnding returns the window of the limit's calendar that ends at about t, as another clock may
// tell it. If its own months do not end then, the window was opened under another anchor.
func (l *Limit) WindowEnding(t int64) (start, end int64) {
	const slack = int64(Day / 2)
	if start, end = l.Window(t - slack); end-t < slack || !l.IsMonthly() {
		return start, end
	}
	return l.Anchored(l.calendar.date(time.Unix(0, t+slack)).Day()).Window(t - slack)
}
