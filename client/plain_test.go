package client

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/internal/front/api"
	"github.com/tidegate/tidegate/policy"
)

// usualAnswer is the real API's, to a check that is allowed, one that is refused and one that meets no rule.
func usualAnswer(t testing.TB) []byte {
	p, err := policy.Parse("rules", []byte(`rules: [{name: a, match: {user: a}, limit: 1/day}, {name: b, match: {user: a}, limit: 9/day}]`))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	mux, w := http.NewServeMux(), httptest.NewRecorder()
	(&api.API{Policy: p}).Register(mux)
	const body = `{"checks": [{"attributes": {"user": "a"}}, {"attributes": {"user": "a"}}, {}]}`
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/batch", strings.NewReader(body)))
	return w.Body.Bytes()
}

func TestTheServersUsualResultsNeedNoReflection(t *testing.T) {
	text := usualAnswer(t)
	if results, ok := scanResults(text); !ok || len(results) != 3 {
		t.Errorf("read %+v from %s", results, text)
	}
}

func FuzzScanResults(f *testing.F) {
	f.Add(usualAnswer(f))
	f.Add([]byte(`{"results":[{"allowed":true,"degraded":true,"retry_after_ms":0,"limits":[{"name":"a","unlimited":true,"reset_after_ms":0}],"status":200}]}` + "\n"))
	f.Add([]byte(`{"results":[{"allowed":false,"skipped":true}]}` + "\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want answer
		if got, ok := scanResults(text); ok && (json.Unmarshal(text, &want) != nil || !reflect.DeepEqual(got, want.Results)) {
			t.Errorf("got %+v, want %+v", got, want.Results)
		}
	})
}

func FuzzAppendCheck(f *testing.F) {
	f.Add("user", "ann", int64(0), false)
	f.Add(`a"\`, "é\n\xff<", int64(-3), false)
	f.Add("", "", int64(7), true)
	f.Fuzz(func(t *testing.T, name, value string, cost int64, named bool) {
		q := question{Attributes: map[string]string{name: value, "ip": "::1"}, Cost: cost}
		if named {
			q.Costs = map[string]int64{name: cost}
		}
		var got, want question
		text, _ := json.Marshal(q)
		q.TimeoutMS = 5 // which a batch leaves out
		if json.Unmarshal(text, &want) != nil || json.Unmarshal(appendCheck(nil, &q), &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %s, want %s", appendCheck(nil, &q), text)
		}
	})
}
