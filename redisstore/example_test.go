package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/redisstore"
)

func Example() {
	store, err := redisstore.New(redis.NewClient(&redis.Options{Addr: "localhost:6379"}))
	if err != nil {
		log.Fatal(err) // a permanent fault, such as a wrong password
	}
	defer store.Close()

	lim, err := tidegate.New(tidegate.Limit{Count: 100, Per: time.Minute},
		tidegate.WithName("api"), tidegate.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}
	d, err := lim.Allow(context.Background(), "user:42")
	fmt.Println(d.Allowed, d.Degraded, err)
}
