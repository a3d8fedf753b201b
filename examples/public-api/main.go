// Public-api is an API with a free and a paid plan: limits for the gateway, each tenant and one
// endpoint, and a monthly quota, all in rules.yaml.
//
//	go run ./examples/public-api
//	curl -i localhost:3000/v1/items -H 'X-Api-Key: demo-free'
//	curl -i localhost:3000/v1/exports -H 'X-Api-Key: demo-pro' -X POST
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/policy"
	"github.com/tidegate/tidegate/redisstore"
)

//go:embed rules.yaml
var rules []byte

type account struct{ tenant, plan string }

// accounts stands in for your database of API keys.
var accounts = map[string]account{
	"demo-free":   {"hobbyist", "free"},
	"demo-free-2": {"hobbyist", "free"}, // a second key brings no more quota
	"demo-pro":    {"acme", "pro"},
}

func accountOf(r *http.Request) (account, bool) {
	a, ok := accounts[r.Header.Get("X-Api-Key")]
	return a, ok
}

func newAPI(store tidegate.Store) (http.Handler, error) {
	p, err := policy.Parse("rules.yaml", rules, policy.WithStore(store))
	if err != nil {
		return nil, err
	}
	// The tenant and the plan come from the account, never from the client's own words.
	limit, err := httplimit.FromPolicy(p, httplimit.WithAttributes(func(r *http.Request) []policy.Attr {
		a, _ := accountOf(r)
		return []policy.Attr{{Name: "tenant", Value: a.tenant}, {Name: "plan", Value: a.plan}}
	}))
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/items", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "anchor, buoy, compass")
	})
	mux.HandleFunc("POST /v1/exports", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted)
	})
	// Limits go outside the check of the key, so that wrong keys are limited too.
	return limit(requireAccount(mux)), nil
}

func requireAccount(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := accountOf(r); !ok {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func main() {
	listen := flag.String("listen", "127.0.0.1:3000", "address to serve on")
	storeURL := flag.String("store", "", "Redis URL, such as redis://127.0.0.1:6379; in memory unless given")
	flag.Parse()

	var store tidegate.Store // nil keeps the counts in memory
	if *storeURL != "" {
		var err error
		if store, err = redisstore.Open(*storeURL, redisstore.WithPrefix("public-api")); err != nil {
			log.Fatal(err)
		}
	}
	handler, err := newAPI(store)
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
