package server

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
)

// Every field is drawn, so one that is added to answer and not to appendPlain fails here.
func TestAnAnswerIsWrittenAsItsTagsSay(t *testing.T) {
	texts := rapid.SampledFrom([]string{"", "", "per-user", "a.b:c_1"}).AsAny()
	answers := rapid.MakeCustom[answer](rapid.MakeConfig{Types: map[reflect.Type]*rapid.Generator[any]{reflect.TypeFor[string](): texts}})
	rapid.Check(t, func(t *rapid.T) {
		a, w := answers.Draw(t, "answer"), httptest.NewRecorder()
		if rapid.Bool().Draw(t, "plain") {
			a.Unenforced, a.Ticket, a.Slot = nil, "", ""
		}
		WriteJSON(w, http.StatusOK, &a)
		if want, err := json.Marshal(&a); err != nil || w.Body.String() != string(want)+"\n" {
			t.Fatalf("wrote %s, want %s (%v)", w.Body, want, err)
		}
	})
}
