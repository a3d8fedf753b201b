package lease_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/lease"
	"github.com/tidegate/tidegate/redisstore"
)

func ExampleNew() {
	shared, err := redisstore.New(redis.NewClient(&redis.Options{Addr: "localhost:6379"}))
	if err != nil {
		log.Fatal(err)
	}
	defer shared.Close()

	leased, err := lease.New(shared)
	if err != nil {
		log.Fatal(err)
	}
	defer leased.Close() // gives unused quota back

	sale, err := tidegate.New(tidegate.Limit{Count: 5000, Per: time.Second},
		tidegate.WithName("sale"), tidegate.WithStore(leased))
	if err != nil {
		log.Fatal(err)
	}
	d, err := sale.Allow(context.Background(), "")
	log.Println(d.Allowed, err)
}
