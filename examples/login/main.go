// Login protects a sign-in form. Only failed attempts count, and an address that keeps guessing is
// banned. The limits are in rules.yaml.
//
//	go run ./examples/login
//	curl -i localhost:3000/login -d user=demo -d password=open-sesame
//	curl -i localhost:3000/login -d user=demo -d password=guess
package main

import (
	_ "embed"
	"flag"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/policy"
	"github.com/tidegate/tidegate/redisstore"
)

//go:embed rules.yaml
var rules []byte

const maxFormBytes = 4 << 10

func newSite(store tidegate.Store) (http.Handler, error) {
	p, err := policy.Parse("rules.yaml", rules, policy.WithStore(store))
	if err != nil {
		return nil, err
	}
	limit, err := httplimit.FromPolicy(p, httplimit.WithAttributes(func(r *http.Request) []policy.Attr {
		return []policy.Attr{{Name: "user", Value: userOf(r)}}
	}))
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", signIn)
	return http.MaxBytesHandler(limit(mux), maxFormBytes), nil
}

// userOf serves both the limits and the password check, so that another spelling of a name
// earns no more guesses.
func userOf(r *http.Request) string {
	return strings.ToLower(strings.TrimSpace(r.PostFormValue("user")))
}

func signIn(w http.ResponseWriter, r *http.Request) {
	if !passwordFits(userOf(r), r.PostFormValue("password")) {
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}
	http.Redirect(w, r, "/account", http.StatusSeeOther)
}

// passwordFits stands in for your check of a password's hash.
func passwordFits(user, password string) bool {
	return user == "demo" && password == "open-sesame"
}

func main() {
	listen := flag.String("listen", "127.0.0.1:3000", "address to serve on")
	storeURL := flag.String("store", "", "Redis URL, such as redis://127.0.0.1:6379; in memory unless given")
	flag.Parse()

	var store tidegate.Store // nil keeps the counts in memory
	if *storeURL != "" {
		var err error
		if store, err = redisstore.Open(*storeURL, redisstore.WithPrefix("login")); err != nil {
			log.Fatal(err)
		}
	}
	handler, err := newSite(store)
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
