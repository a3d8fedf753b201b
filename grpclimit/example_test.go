package grpclimit_test

import (
	"context"
	"log"
	"time"

	"google.golang.org/grpc"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/grpclimit"
	"github.com/tidegate/tidegate/policy"
)

func ExampleNew() {
	lim, err := tidegate.New(tidegate.Limit{Count: 100, Per: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(grpclimit.New(lim).ServerOptions()...)
	defer server.Stop()
}

func ExampleFromPolicy() {
	rules, err := policy.Load("rules.yaml")
	if err != nil {
		log.Fatal(err)
	}
	limits, err := grpclimit.FromPolicy(rules, grpclimit.WithAttributes(func(ctx context.Context, _ grpclimit.Call) []policy.Attr {
		return []policy.Attr{{Name: "user", Value: userOf(ctx)}}
	}))
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(authenticate, limits.Unary),
		grpc.ChainStreamInterceptor(limits.Stream),
	)
	defer server.Stop()
}

type userKey struct{}

func authenticate(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	return next(context.WithValue(ctx, userKey{}, "42"), request)
}

func userOf(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}
