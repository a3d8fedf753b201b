package httplimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/policy"
)

func ExampleLimitByIP() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})

	handler := httplimit.LimitByIP(100, time.Minute)(mux)

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Header().Get("RateLimit-Policy"))
	// Output: 200 "default";q=100;w=60
}

func ExampleNew() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})

	lim, err := tidegate.New(tidegate.Limit{Count: 2, Per: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	handler := httplimit.New(lim)(mux)

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("RateLimit-Policy"))
	}
	// Output:
	// 200 "default";q=2;w=60
	// 200 "default";q=2;w=60
	// 429 "default";q=2;w=60
}

func ExampleFromPolicy() {
	mux := http.NewServeMux()
	signedInUser := func(*http.Request) string { return "42" }
	bestsellers := http.FileServer(http.Dir("static"))

	p, err := policy.Load("rules.yaml")
	if err != nil {
		log.Fatal(err)
	}
	limit, err := httplimit.FromPolicy(p,
		httplimit.WithAttributes(func(r *http.Request) []policy.Attr {
			return []policy.Attr{{Name: "user", Value: signedInUser(r)}}
		}),
		httplimit.WithFallback("bestsellers", bestsellers),
	)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:3000", limit(mux)))
}

func ExampleWithTokenCounter() {
	upstream := &url.URL{Scheme: "http", Host: "127.0.0.1:3000"}
	p, err := policy.Load("rules.yaml")
	if err != nil {
		log.Fatal(err)
	}
	provider := httputil.NewSingleHostReverseProxy(upstream)
	limit, err := httplimit.FromPolicy(p, httplimit.WithTokenCounter(provider))
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/v1/", limit(provider))
}
