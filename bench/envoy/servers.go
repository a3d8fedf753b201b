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

	"github.com/tidegate/tidegate/internal/envoy"
	"github.com/tidegate/tidegate/internal/heap"
	"github.com/tidegate/tidegate/internal/redistest"
)

// Every server counts each address in a window that does not end during the run.
const quota = 1_000_000_000

type configuration struct{ flag, file, text string }

var (
	envoyFiles = configuration{"--envoy-config", "config/edge.yaml",
		"{domain: edge, descriptors: [{key: remote_address, rate_limit: {unit: year, requests_per_unit: %d}}]}"}
	rulesFile = configuration{"--config", "rules.yaml", "rules: [{name: clients, key: ip, limit: %d/year, algorithm: fixed-window}]"}
)

func (l *lab) configure(c configuration) string { return l.write(c.file, fmt.Sprintf(c.text, quota)) }

func (l *lab) startTidegate(c configuration, onRedis bool) *server {
	addr := l.freeAddr()
	args := []string{"serve", c.flag, l.configure(c), "--listen", "127.0.0.1:0", "--grpc-listen", addr, "--log-level", "warn"}
	if onRedis {
		args = append(args, "--store", redistest.Start(l).URL())
	}
	return l.connect(addr, envoyProtocol, l.run(nil, *binary, args...))
}

func (l *lab) startRatelimit() *server {
	port := l.freePort()
	return l.connect("127.0.0.1:"+port, envoyProtocol, l.run([]string{
		"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1", "DEBUG_HOST=127.0.0.1",
		"PORT=" + l.freePort(), "GRPC_PORT=" + port, "DEBUG_PORT=" + l.freePort(),
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redistest.Start(l).Addr,
		"RUNTIME_ROOT=" + filepath.Dir(filepath.Dir(l.configure(envoyFiles))), "RUNTIME_WATCH_ROOT=false",
		"USE_STATSD=false", "DISABLE_STATS=true", "LOG_LEVEL=error",
	}, *ratelimit))
}

func (l *lab) startGubernator() *server {
	addr, gossip := l.freeAddr(), l.freeAddr()
	return l.connect(addr, gubernatorProtocol, l.run([]string{
		"GUBER_GRPC_ADDRESS=" + addr, "GUBER_HTTP_ADDRESS=" + l.freeAddr(),
		"GUBER_MEMBERLIST_ADDRESS=" + gossip, "GUBER_MEMBERLIST_BIND_ADDRESS=" + gossip, "GUBER_MEMBERLIST_KNOWN_NODES=" + gossip,
		"GUBER_LOG_LEVEL=error", "OTEL_TRACES_EXPORTER=none", "OTEL_TRACES_SAMPLER=always_off",
	}, *gubernator))
}

func (l *lab) startEmpty(tuned bool) *server {
	addr, uncounted := l.freeAddr(), envoyProtocol
	uncounted.remaining = nil
	return l.connect(addr, uncounted, l.run(nil, os.Args[0], "-empty", addr, fmt.Sprint("-tuned=", tuned)))
}

type emptyHandler struct{}

func (emptyHandler) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

func serveEmpty(addr string, tuned bool) {
	var options []grpc.ServerOption
	if tuned {
		options = envoy.Transport()
		heap.SpaceOutCollections()
	}
	server := grpc.NewServer(options...)
	rls.RegisterRateLimitServiceServer(server, emptyHandler{})
	socket, err := net.Listen("tcp", addr)
	if err == nil {
		err = server.Serve(socket)
	}
	log.Fatal(err)
}
