package reply

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/tidegate/tidegate/policy"
)

const problemTypes = "https://iana.org/assignments/http-problem-types#"

// problem is an RFC 9457 problem. Without a Type, its Title is the status's text.
type problem struct {
	Type     string   `json:"type,omitempty"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail,omitempty"`
	Violated []string `json:"violated-policies,omitempty"`
}

var refusals = [...]problem{
	policy.Limited:     {Type: problemTypes + "quota-exceeded", Title: "Quota exceeded"},
	policy.Unavailable: {Type: problemTypes + "temporary-reduced-capacity", Title: "Temporarily reduced capacity"},
	policy.Banned:      {Type: problemTypes + "abnormal-usage-detected", Title: "Abnormal usage detected"},
	policy.Denied:      {Title: "Forbidden"},
}

// Refusal writes the status and the problem for d, which was refused. Call [Headers.Set] first.
func Refusal(w http.ResponseWriter, d *policy.Decision) {
	p := refusals[d.Outcome]
	p.Status = d.Outcome.HTTPStatus()
	if d.RetryAfter > 0 {
		p.Detail = "Try again in " + strconv.FormatInt(seconds(d.RetryAfter), 10) + " s."
	}
	for i := range d.Limits {
		if s := &d.Limits[i]; s.Refused() && !s.Shadow {
			p.Violated = append(p.Violated, s.Rule.Name)
		}
	}
	p.write(w)
}

// Problem answers with an error status. The client reads detail, so it must hold no secret.
func Problem(w http.ResponseWriter, status int, detail string) {
	p := problem{Title: http.StatusText(status), Status: status, Detail: detail}
	p.write(w)
}

// Error answers a request that could not be decided.
func Error(w http.ResponseWriter, err error) {
	for _, fault := range []error{policy.ErrBadRequest, policy.ErrInvalidCost, policy.ErrNeverFits} {
		if errors.Is(err, fault) {
			Problem(w, http.StatusBadRequest, err.Error())
			return
		}
	}
	// What is left is a context that ended: the caller has gone or run out of time.
	w.Header().Set("Retry-After", "1")
	Problem(w, http.StatusServiceUnavailable, "The request ended before it was decided.")
}

func (p *problem) write(w http.ResponseWriter) {
	body, _ := json.Marshal(p) // Strings and numbers always encode.
	body = append(body, '\n')
	values := []string{"application/problem+json", "no-store", strconv.Itoa(len(body))}
	h := w.Header()
	h["Content-Type"], h["Cache-Control"], h["Content-Length"] = values[0:1:1], values[1:2:2], values[2:]
	w.WriteHeader(p.Status)
	_, _ = w.Write(body) // A client that has gone needs no answer.
}
