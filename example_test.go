package tidegate_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tidegate/tidegate"
)

func Example() {
	ctx := context.Background()
	lim, err := tidegate.New(tidegate.Limit{Count: 2, Per: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, _ := lim.Allow(ctx, "user:42")
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(10*time.Second))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 30s
}

func ExampleLimiter_Wait() {
	ctx := context.Background()
	lim, _ := tidegate.New(tidegate.Limit{Count: 100, Per: time.Second, Algorithm: tidegate.LeakyBucket})
	for page := range 3 {
		if _, err := lim.Wait(ctx, "example.com"); err != nil {
			log.Fatal(err)
		}
		fmt.Println("fetching page", page)
	}
	// Output:
	// fetching page 0
	// fetching page 1
	// fetching page 2
}

func ExampleLimiter_Reserve() {
	ctx := context.Background()
	tokens, _ := tidegate.New(tidegate.Limit{Count: 10_000, Per: tidegate.Day, Algorithm: tidegate.SlidingLog})
	r, err := tokens.Reserve(ctx, "acme", 4000)
	if err != nil || !r.Allowed {
		return
	}
	used := int64(1250) // known once the work is done
	if err := r.Settle(ctx, used); err != nil {
		log.Print(err)
	}
	d, _ := tokens.Peek(ctx, "acme")
	fmt.Println(d.Remaining)
	// Output: 8750
}

func ExampleGroup() {
	ctx := context.Background()
	users, _ := tidegate.New(tidegate.Limit{Count: 5, Per: time.Hour}, tidegate.WithName("user"))
	orgs, _ := tidegate.New(tidegate.Limit{Count: 8, Per: time.Hour}, tidegate.WithName("org"))
	for _, user := range []string{"first", "second"} {
		d, _ := tidegate.Group{
			{Limiter: users, Key: user, Cost: 5},
			{Limiter: orgs, Key: "acme", Cost: 5},
		}.Allow(ctx)
		fmt.Println(d.Allowed, d.Limiter.Name())
	}
	// Output:
	// true user
	// false org
}
