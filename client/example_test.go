package client_test

import (
	"context"
	"log"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/client"
)

func Example() {
	ctx := context.Background()
	share, err := tidegate.New(tidegate.Limit{Count: 25, Per: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.New(client.Config{URL: "http://127.0.0.1:8080", Fallback: share, FallbackKey: "user"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	d, err := c.Check(ctx, client.Request{Attributes: map[string]string{"user": "42"}})
	if err == nil && !d.Allowed {
		log.Printf("try again in %v", d.RetryAfter)
	}
}
