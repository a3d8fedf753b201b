// Llm-budget stands in for a model provider, so that rules.yaml can be tried at no cost. The budgets
// are all in that file.
//
//	go run ./examples/llm-budget &
//	PROVIDER_KEY=demo tidegate proxy --config examples/llm-budget/rules.yaml --upstream http://127.0.0.1:3000 &
//	curl -i localhost:8080/v1/chat/completions -H 'Authorization: Bearer demo-search-key' \
//	  -d '{"model": "large", "max_tokens": 500, "messages": [{"role": "user", "content": "When is high tide?"}]}'
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"
)

// chat answers as OpenAI does, and claims to have used all the output that the call allows.
func chat(w http.ResponseWriter, r *http.Request) {
	var call struct {
		MaxTokens int64 `json:"max_tokens"`
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"choices": [{"message": {"role": "assistant", "content": "At noon."}}], "usage": {"prompt_tokens": %d, "completion_tokens": %d}}`+"\n",
		r.ContentLength/4, cmp.Or(call.MaxTokens, 100))
}

// count says how many tokens a prompt has, which Tidegate asks when its bytes do not fit in a budget.
func count(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"input_tokens": %d}`+"\n", r.ContentLength/4)
}

func provider() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", chat)
	mux.HandleFunc("POST /v1/responses/input_tokens", count)
	return mux
}

func main() {
	listen := flag.String("listen", "127.0.0.1:3000", "address to serve on")
	flag.Parse()
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal((&http.Server{Handler: provider(), ReadTimeout: 10 * time.Second}).Serve(listener))
}
