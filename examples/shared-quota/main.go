// Shared-quota has many workers call a third party's API as fast as its quota allows, and no faster.
// With -store, every copy of the program shares the one quota, and any pause that the provider asks for.
//
//	go run ./examples/shared-quota
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/redisstore"
)

const maxAttempts = 3

func main() {
	url := flag.String("url", "", "the provider's URL; a built-in stand-in unless given")
	quota := flag.Int("quota", 20, "the requests that the provider allows in a second")
	jitter := flag.Duration("jitter", 0, "how much requests' times to the provider may differ; 33ms unless given")
	calls := flag.Int("calls", 60, "calls to make")
	workers := flag.Int("workers", 16, "workers that make them")
	storeURL := flag.String("store", "", "Redis URL, such as redis://127.0.0.1:6379; in memory unless given")
	flag.Parse()

	var store tidegate.Store // nil keeps the count in memory
	if *storeURL != "" {
		var err error
		if store, err = redisstore.Open(*storeURL, redisstore.WithPrefix("shared-quota")); err != nil {
			log.Fatal(err)
		}
	}
	if *url == "" {
		*url = httptest.NewServer(&provider{count: *quota, per: time.Second}).URL
	}

	// This is all the limiting there is. Workers use the client as they would any other.
	transport, err := httplimit.NewTransport(httplimit.TransportConfig{
		Count: int64(*quota), Per: time.Second, Jitter: *jitter,
		Name: "provider", Store: store,
	})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: transport, Timeout: time.Minute} // the timeout includes the wait

	start := time.Now()
	var taken atomic.Int64
	var pool sync.WaitGroup
	for range *workers {
		pool.Go(func() {
			for taken.Add(1) <= int64(*calls) {
				if err := call(client, *url); err != nil {
					log.Fatal(err)
				}
			}
		})
	}
	pool.Wait()
	log.Printf("%d calls done in %.1f s", *calls, time.Since(start).Seconds())
}

// call tries again after a 429. It need not sleep, since the transport holds back every worker for
// as long as the provider asked.
func call(client *http.Client, url string) error {
	for attempt := 1; ; attempt++ {
		res, err := client.Get(url)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, res.Body) // your worker would use it
		res.Body.Close()
		switch {
		case res.StatusCode == http.StatusOK:
			return err
		case res.StatusCode != http.StatusTooManyRequests || attempt == maxAttempts:
			return fmt.Errorf("the provider answered %s", res.Status)
		}
		log.Print("the provider asked for a pause")
	}
}
