package policy_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/tidegate/tidegate/policy"
)

func Example() {
	p, err := policy.Parse("rules.yaml", []byte("rules: [{name: per-user, key: [user], limit: 2/hour}]"))
	if err != nil {
		log.Fatal(err)
	}
	req := policy.Request{Attrs: []policy.Attr{{Name: "user", Value: "42"}}}
	var d policy.Decision // reuse it, and deciding allocates nothing
	for range 3 {
		if err := p.Decide(context.Background(), &req, &d); err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Outcome, d.Tightest().Remaining)
		d.Done(policy.Result{Status: http.StatusOK}) // once the response has ended
	}
	// Output:
	// allowed 1
	// allowed 0
	// limited 0
}

func ExamplePolicy_Reserve() {
	p, err := policy.Parse("rules.yaml", []byte("rules: [{name: budget, limit: 10k/day, cost: tokens}]"))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	var d policy.Decision
	ticket, err := p.Reserve(ctx, &policy.Request{Costs: []policy.Cost{{Name: "tokens", Amount: 4000}}}, &d)
	if err != nil {
		log.Fatal(err)
	}
	for range 2 { // a retry changes nothing
		fmt.Println(p.Settle(ctx, ticket, policy.Cost{Name: "tokens", Amount: 1000}))
	}
	// Output:
	// true <nil>
	// false <nil>
}
