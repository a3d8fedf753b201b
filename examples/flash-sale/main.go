// Flash-sale is a shop that stays up when the crowd is fifty times what it can serve: a leased rate
// for the whole fleet, a cap for each buyer, a bounded queue, and a page for those turned away.
// The limits are in rules.yaml.
//
//	go run ./examples/flash-sale
//	curl -i localhost:3000/buy -X POST -b session=buyer-1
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

//go:embed busy.html
var busyPage string

const orderTime = 50 * time.Millisecond

func newShop(store tidegate.Store) (http.Handler, error) {
	p, err := policy.Parse("rules.yaml", rules, policy.WithStore(store))
	if err != nil {
		return nil, err
	}
	limit, err := httplimit.FromPolicy(p,
		httplimit.WithAttributes(func(r *http.Request) []policy.Attr {
			return []policy.Attr{{Name: "buyer", Value: buyerOf(r)}}
		}),
		httplimit.WithFallback("busy", http.HandlerFunc(showBusy)),
		httplimit.WithRefusal(refuse),
	)
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /buy", buy)
	// Sign-in is checked first, so that strangers cannot use up the sale's rate.
	return requireBuyer(limit(mux)), nil
}

// buyerOf stands in for your sessions, and believes any cookie. Yours must return a verified
// account, or a buyer gets a fresh cap with each cookie they invent.
func buyerOf(r *http.Request) string {
	session, err := r.Cookie("session")
	if err != nil {
		return ""
	}
	return session.Value
}

func requireBuyer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if buyerOf(r) == "" {
			http.Error(w, "sign in to buy", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func buy(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(orderTime) // stands in for the stock and the payment
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintln(w, "order placed")
}

func showBusy(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprint(w, busyPage)
}

// refuse answers for the rule with no fallback: a buyer is past the cap, or Redis is down.
func refuse(w http.ResponseWriter, r *http.Request, status int) {
	if status == http.StatusServiceUnavailable {
		showBusy(w, r)
		return
	}
	http.Error(w, "two for each buyer", status)
}

func main() {
	listen := flag.String("listen", "127.0.0.1:3000", "address to serve on")
	storeURL := flag.String("store", "", "Redis URL, such as redis://127.0.0.1:6379; in memory unless given")
	flag.Parse()

	var store tidegate.Store // nil keeps the counts in memory
	if *storeURL != "" {
		var err error
		if store, err = redisstore.Open(*storeURL, redisstore.WithPrefix("flash-sale")); err != nil {
			log.Fatal(err)
		}
	}
	handler, err := newShop(store)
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
