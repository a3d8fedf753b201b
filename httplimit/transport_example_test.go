package httplimit_test

import (
	"log"
	"net/http"
	"time"

	"github.com/tidegate/tidegate/httplimit"
)

func ExampleNewTransport() {
	transport, err := httplimit.NewTransport(httplimit.TransportConfig{Count: 100, Per: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	provider := &http.Client{Transport: transport} // share it among the workers

	res, err := provider.Get("https://api.example.com/orders")
	if err != nil {
		log.Fatal(err)
	}
	defer res.Body.Close()
}
