package client

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidegate/tidegate/internal/front/api/wire"
)

// In a batch, reflection would cost the client more than the decision costs the server. So the usual
// check is written here and the usual result read here, and package json has whatever else comes.

// appendCheck appends what json.Marshal would for a check in a batch, where nothing queues, but with its names in any order.
func appendCheck(b []byte, q *question) []byte {
	if len(q.Costs) > 0 {
		text, _ := json.Marshal(question{Attributes: q.Attributes, Cost: q.Cost, Costs: q.Costs}) // strings and numbers always encode
		return append(b, text...)
	}
	b = append(b, `{"attributes":{`...)
	comma := ""
	for name, value := range q.Attributes {
		b = appendString(append(appendString(append(b, comma...), name), ':'), value)
		comma = ","
	}
	if b = append(b, '}'); q.Cost != 0 {
		b = strconv.AppendInt(append(b, `,"cost":`...), q.Cost, 10)
	}
	return append(b, '}')
}

func appendString(b []byte, s string) []byte {
	if plainLength(s) == len(s) {
		return append(append(append(b, '"'), s...), '"')
	}
	text, _ := json.Marshal(s)
	return append(b, text...)
}

// plainLength returns how much of the start of s is written in JSON as it is.
func plainLength(s string) int {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return i
		}
	}
	return len(s)
}

// scanResults reads a batch's answer if every result is spelt as the server spells the usual one.
func scanResults(text []byte) ([]wire.Result, bool) {
	s := scanner{rest: string(text)}
	if !s.skip(`{"results":[`) {
		return nil, false
	}
	// Counting brackets is the quickest way to learn how much room to make.
	lists, objects := strings.Count(s.rest, "["), strings.Count(s.rest, "{")
	results := make([]wire.Result, 0, min(lists, fullChecks))
	s.limits = make([]wire.Limit, 0, min(max(objects-lists, 0), 8*fullChecks))
	s.numbers = make([]int64, 0, 2*cap(s.limits))
	for more := true; more && !s.failed; more = s.skip(",") {
		results = append(results, s.result())
	}
	return results, !s.failed && s.rest == "]}\n"
}

type scanner struct {
	rest   string
	failed bool
	// All results' limits and their numbers share these, to save allocations.
	limits  []wire.Limit
	numbers []int64
}

func (s *scanner) result() (r wire.Result) {
	r.Allowed = s.expect(`{"allowed":`).boolean()
	r.Degraded = s.expect(`,"degraded":`).boolean()
	r.RetryAfterMS = s.expect(`,"retry_after_ms":`).number()
	s.expect(`,"limits":[`)
	first := len(s.limits)
	for more := strings.HasPrefix(s.rest, "{"); more && !s.failed; more = s.skip(",") {
		s.limits = append(s.limits, s.limit())
	}
	r.Limits = s.limits[first:]
	r.Status = int(s.expect(`],"status":`).number())
	s.expect("}")
	return r
}

func (s *scanner) limit() (l wire.Limit) {
	l.Name = s.expect(`{"name":`).text()
	if s.skip(`,"limit":`) {
		s.numbers = append(s.numbers, s.number(), s.expect(`,"remaining":`).number())
		l.Limit, l.Remaining = &s.numbers[len(s.numbers)-2], &s.numbers[len(s.numbers)-1]
	}
	l.Unlimited = s.skip(`,"unlimited":true`)
	l.ResetAfterMS = s.expect(`,"reset_after_ms":`).number()
	if s.skip(`,"reason":`) {
		l.Reason = s.text()
	}
	s.expect("}")
	return l
}

func (s *scanner) skip(text string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, text)
	return found
}

func (s *scanner) expect(text string) *scanner {
	s.failed = !s.skip(text) || s.failed
	return s
}

func (s *scanner) boolean() bool {
	if s.skip("true") {
		return true
	}
	s.expect("false")
	return false
}

func (s *scanner) number() int64 {
	if s.skip("0") {
		return 0
	}
	end := 0
	for end < len(s.rest) && '0' <= s.rest[end] && s.rest[end] <= '9' {
		end++
	}
	n, err := strconv.ParseInt(s.rest[:end], 10, 64)
	s.rest, s.failed = s.rest[end:], s.failed || err != nil
	return n
}

func (s *scanner) text() (text string) {
	end := plainLength(s.expect(`"`).rest)
	text, s.rest = s.rest[:end], s.rest[end:]
	s.expect(`"`)
	return text
}
