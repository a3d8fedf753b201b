// Llm-budget keeps calls to a language model within two token budgets. A call's cost is known only
// afterwards, so it reserves an estimate and then settles what was really used.
//
//	go run ./examples/llm-budget
//	curl -i localhost:3000/chat -u user-1: -d 'when is high tide'
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/redisstore"
)

const (
	maxPromptBytes  = 16 << 10 // keeps every estimate within both limits
	maxAnswerTokens = 1000
)

// chat answers prompts within the budgets.
type chat struct {
	perUser, provider *tidegate.Limiter
	complete          func(ctx context.Context, prompt string, maxAnswerTokens int64) (completion, error)
}

func newChat(store tidegate.Store) (*chat, error) {
	// What each user may spend in a day, from midnight UTC.
	perUser, err := tidegate.New(tidegate.Limit{Count: 10_000, Per: tidegate.Day, Algorithm: tidegate.FixedWindow},
		tidegate.WithName("user-tokens"), tidegate.WithStore(store))
	if err != nil {
		return nil, err
	}
	// What the provider lets all of them spend together.
	provider, err := tidegate.New(tidegate.Limit{Count: 30_000, Per: time.Minute},
		tidegate.WithName("provider-tokens"), tidegate.WithStore(store))
	if err != nil {
		return nil, err
	}
	return &chat{perUser: perUser, provider: provider, complete: complete}, nil
}

func (c *chat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, _, ok := r.BasicAuth() // stands in for your sign-in, and checks no password
	if !ok {
		http.Error(w, "sign in first", http.StatusUnauthorized)
		return
	}
	prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPromptBytes))
	if err != nil {
		http.Error(w, "cannot read the prompt: "+err.Error(), http.StatusBadRequest)
		return
	}

	// Charging first means that calls made at the same time cannot overspend together.
	estimate := int64(len(prompt))/4 + maxAnswerTokens
	reservation, err := tidegate.Group{
		{Limiter: c.perUser, Key: user, Cost: estimate},
		{Limiter: c.provider, Cost: estimate},
	}.Reserve(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if !reservation.Allowed {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(reservation.RetryAfter.Seconds()))))
		http.Error(w, "over budget: "+reservation.Limiter.Name(), http.StatusTooManyRequests)
		return
	}

	answer, err := c.complete(r.Context(), string(prompt), maxAnswerTokens)
	if err != nil {
		// A call that broke off may still be billed, so its estimate stands.
		http.Error(w, "the model did not answer", http.StatusBadGateway)
		return
	}
	if err := reservation.Settle(r.Context(), answer.tokens, answer.tokens); err != nil {
		log.Print("settle: ", err)
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "%s\n(reserved %d tokens, used %d)\n", answer.text, estimate, answer.tokens)
}

func main() {
	listen := flag.String("listen", "127.0.0.1:3000", "address to serve on")
	storeURL := flag.String("store", "", "Redis URL, such as redis://127.0.0.1:6379; in memory unless given")
	flag.Parse()

	var store tidegate.Store // nil keeps the counts in memory
	if *storeURL != "" {
		var err error
		if store, err = redisstore.Open(*storeURL, redisstore.WithPrefix("llm-budget")); err != nil {
			log.Fatal(err)
		}
	}
	handler, err := newChat(store)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}
