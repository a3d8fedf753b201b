package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/tidegate/tidegate/internal/front/envoy"
	"github.com/tidegate/tidegate/internal/listen/gcballast"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// Every server counts each address in a window that does not end during the run.
const quota = 1_000_000_000

type configuration struct{ flag, file, text string }

var (
	envoyFiles = configuration{"--envoy-config", "config/edge.yaml",
		"{domain: edge, descriptors: [{key: remote_address, rate_limit: {unit: year, requests_per_unit: %d}}]}"}
	rulesFile = configuration{"--config", "rules.yaml", "rules: [{name: clients, key: ip, limit: %d/year, algorithm: fixed-window}]"}
)

func (r *rig) configure(c configuration) string { return r.Write(c.file, fmt.Sprintf(c.text, quota)) }

func (r *rig) startTidegate(c configuration, onRedis bool) *server {
	addr := redistest.FreeAddr(r)
	args := []string{"serve", c.flag, r.configure(c), "--listen", "127.0.0.1:0", "--grpc-listen", addr, "--log-level", "warn"}
	if onRedis {
		args = append(args, "--store", redistest.Start(r).URL()+"?prefix=tidegate")
	}
	return r.connect(addr, envoyProtocol, r.run(nil, *binary, args...))
}

func (r *rig) startRatelimit() *server {
	port := redistest.FreePort(r)
	return r.connect("127.0.0.1:"+port, envoyProtocol, r.run([]string{
		"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1", "DEBUG_HOST=127.0.0.1",
		"PORT=" + redistest.FreePort(r), "GRPC_PORT=" + port, "DEBUG_PORT=" + redistest.FreePort(r),
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redistest.Start(r).Addr,
		"RUNTIME_ROOT=" + filepath.Dir(filepath.Dir(r.configure(envoyFiles))), "RUNTIME_WATCH_ROOT=false",
		"USE_STATSD=false", "DISABLE_STATS=true", "LOG_LEVEL=error",
	}, *ratelimit))
}

func (r *rig) startGubernator() *server {
	addr, gossip := redistest.FreeAddr(r), redistest.FreeAddr(r)
	return r.connect(addr, gubernatorProtocol, r.run([]string{
		"GUBER_GRPC_ADDRESS=" + addr, "GUBER_HTTP_ADDRESS=" + redistest.FreeAddr(r),
		"GUBER_MEMBERLIST_ADDRESS=" + gossip, "GUBER_MEMBERLIST_BIND_ADDRESS=" + gossip, "GUBER_MEMBERLIST_KNOWN_NODES=" + gossip,
		"GUBER_LOG_LEVEL=error", "OTEL_TRACES_EXPORTER=none", "OTEL_TRACES_SAMPLER=always_off",
	}, *gubernator))
}

func (r *rig) startEmpty(tuned bool) *server {
	addr, uncounted := redistest.FreeAddr(r), envoyProtocol
	uncounted.remaining = nil
	return r.connect(addr, uncounted, r.run(nil, os.Args[0], "-empty", addr, fmt.Sprint("-tuned=", tuned)))
}

type emptyHandler struct{}

func (emptyHandler) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

func serveEmpty(addr string, tuned bool) {
	var options []grpc.ServerOption
	if tuned {
		options = envoy.Transport()
		gcballast.SpaceOutCollections()
	}
	server := grpc.NewServer(options...)
	rls.RegisterRateLimitServiceServer(server, emptyHandler{})
	socket, err := net.Listen("tcp", addr)
	if err == nil {
		err = server.Serve(socket)
	}
	log.Fatal(err)
}
