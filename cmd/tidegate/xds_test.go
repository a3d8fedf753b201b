package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/tidegate/tidegate/internal/testkit/e2e"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// controlPlane is what Envoy Gateway runs: go-control-plane's snapshot cache, behind mutual TLS 1.3.
type controlPlane struct {
	*testing.T
	authority, node *identity
	trust           *tls.Config // of a client
	addr            string
	snapshots       cache.SnapshotCache
	server          *grpc.Server

	mu   sync.Mutex
	last *discovery.DiscoveryRequest
}

// newControlPlane reserves an address, and does not serve yet.
func newControlPlane(t *testing.T) *controlPlane {
	c := &controlPlane{T: t, authority: issue(t, "authority.test", nil), addr: redistest.FreeAddr(t)}
	c.node, c.trust = issue(t, "envoy-ratelimit", c.authority), &tls.Config{RootCAs: x509.NewCertPool()}
	c.trust.RootCAs.AddCert(c.authority.Leaf)
	return c
}

// start serves a first snapshot, as version 1.
func (c *controlPlane) start(limits ...types.Resource) {
	c.snapshots = cache.NewSnapshotCache(false, cache.IDHash{}, nil)
	c.set("1", limits...)
	c.server = grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{issue(c.T, "envoy-gateway", c.authority).Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: c.trust.RootCAs, MinVersion: tls.VersionTLS13,
	})))
	discovery.RegisterAggregatedDiscoveryServiceServer(c.server, server.NewServer(context.Background(), c.snapshots, server.CallbackFuncs{
		StreamRequestFunc: func(_ int64, request *discovery.DiscoveryRequest) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.last = request
			return nil
		},
	}))
	socket, err := net.Listen("tcp", c.addr)
	if err != nil {
		c.Fatal(err)
	}
	go c.server.Serve(socket) //nolint:errcheck // it ends when stopped
	c.Cleanup(c.server.Stop)
}

func (c *controlPlane) stop() {
	c.server.Stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = nil
}

func (c *controlPlane) set(version string, limits ...types.Resource) {
	snapshot, err := cache.NewSnapshot(version, map[resource.Type][]types.Resource{resource.RateLimitConfigType: limits})
	if err == nil {
		err = c.snapshots.SetSnapshot(c.Context(), "envoy-ratelimit", snapshot)
	}
	if err != nil {
		c.Fatal(err)
	}
}

// awaitReply waits until the node says that it has a version, and refuses a later one if there is a cause.
func (c *controlPlane) awaitReply(version, cause string) {
	c.Helper()
	e2e.Eventually(c.T, fmt.Sprintf("the node replies %q, %q", version, cause), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		said := c.last.GetErrorDetail().GetMessage()
		return c.last.GetVersionInfo() == version && strings.Contains(said, cause) && (said == "") == (cause == "")
	})
}

// pod returns the variables that Envoy Gateway gives its rate limit service, on free loopback ports
// and with nowhere to write, and then more.
func (c *controlPlane) pod(more ...string) []string {
	return append(manifest("/data",
		"STATE_DIRECTORY="+os.DevNull, "LOG_LEVEL=info",
		"CONFIG_TYPE=GRPC_XDS_SOTW", "CONFIG_GRPC_XDS_SERVER_URL="+c.addr, "CONFIG_GRPC_XDS_NODE_ID=envoy-ratelimit",
		"GRPC_SERVER_USE_TLS=true", "GRPC_SERVER_TLS_CERT="+c.node.certFile, "GRPC_SERVER_TLS_KEY="+c.node.keyFile,
		"GRPC_SERVER_TLS_CA_CERT="+c.authority.certFile,
		"CONFIG_GRPC_XDS_SERVER_USE_TLS=true", "CONFIG_GRPC_XDS_CLIENT_TLS_CERT="+c.node.certFile, "CONFIG_GRPC_XDS_CLIENT_TLS_KEY="+c.node.keyFile,
		"CONFIG_GRPC_XDS_SERVER_TLS_CACERT="+c.authority.certFile, "FORCE_START_WITHOUT_INITIAL_CONFIG=true",
		"USE_PROMETHEUS=true", "PROMETHEUS_ADDR="+e2e.AnyPort, "PROMETHEUS_MAPPER_YAML=/etc/statsd-exporter/conf.yaml",
	), more...)
}

// wantCalls checks that so many calls pass, and that the next is refused.
func (c *controlPlane) wantCalls(p *e2e.Process, passing int) {
	c.Helper()
	for i := range passing + 1 {
		if response, err := askEnvoy(c.T, p, c.trust); err != nil || (response.OverallCode == rls.RateLimitResponse_OK) != (i < passing) {
			c.Fatalf("call %d got %v, %v; want %d to pass", i+1, response, err, passing)
		}
	}
}

const yearly rlsconfig.RateLimitUnit = 6

func perAddress(count uint32, unit rlsconfig.RateLimitUnit) types.Resource {
	return &rlsconfig.RateLimitConfig{Name: "edge", Domain: "edge", Descriptors: []*rlsconfig.RateLimitDescriptor{
		{Key: "remote_address", RateLimit: &rlsconfig.RateLimitPolicy{RequestsPerUnit: count, Unit: unit}},
	}}
}

func TestEnvoyGateway(t *testing.T) {
	t.Parallel()
	c := newControlPlane(t)
	p := e2e.Start(t, c.pod("REDIS_SOCKET_TYPE=tcp", "REDIS_URL="+redistest.Start(t).URL()+"?timeout=10s")...)
	wantStatus(t, e2e.Get(t, p.URL("api")+"/healthcheck"), http.StatusOK)
	wantStatus(t, e2e.Do(t, "POST", p.URL("api")+"/json", envoyJSON), http.StatusOK)

	c.start(perAddress(2, yearly))
	c.awaitReply("1", "")
	c.wantCalls(p, 2)

	c.set("2", perAddress(100, rlsconfig.RateLimitUnit_UNKNOWN))
	c.awaitReply("1", `descriptor "remote_address": rate_limit needs a unit`)
	c.wantCalls(p, 0)

	c.set("3", perAddress(6, yearly)) // of which four are used, since refused calls count
	c.awaitReply("3", "")
	c.wantCalls(p, 2)

	c.stop()
	c.wantCalls(p, 0)
	wantStatus(t, e2e.Get(t, p.URL("api")+"/healthcheck"), http.StatusOK)

	const labels = `{domain="edge",key1="remote_address",key2=""} `
	wantText(t, e2e.Get(t, p.URL("prometheus")+"/metrics").Body, "process_resident_memory_bytes",
		"ratelimit_service_rate_limit_total_hits"+labels+"8\n", "ratelimit_service_rate_limit_over_limit"+labels+"4\n")
	if refusals := strings.Count(p.Log(), "refused an xDS update"); refusals != 1 {
		t.Errorf("one bad update was logged %d times", refusals)
	}
	if code := p.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestARestartedControlPlaneRepeatsItsVersions(t *testing.T) {
	t.Parallel()
	c := newControlPlane(t)
	c.start(perAddress(1, yearly))
	p := e2e.Start(t, c.pod("HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED=true")...)
	c.awaitReply("1", "")
	c.wantCalls(p, 1)
	wantStatus(t, e2e.Get(t, p.URL("api")+"/healthcheck"), http.StatusOK)

	c.stop()
	c.start(perAddress(5, yearly))
	c.awaitReply("1", "")
	c.wantCalls(p, 3)

	c.set("2")
	c.awaitReply("2", "")
	wantStatus(t, e2e.Do(t, "POST", p.URL("api")+"/json", envoyJSON), http.StatusOK)
	wantStatus(t, e2e.Get(t, p.URL("api")+"/healthcheck"), http.StatusInternalServerError)
}

func TestANodeWaitsForItsFirstLimitsAndKeepsTheirUsage(t *testing.T) {
	t.Parallel()
	c := newControlPlane(t)
	pod := c.pod("FORCE_START_WITHOUT_INITIAL_CONFIG=false", "STATE_DIRECTORY="+t.TempDir())
	p := e2e.StartProgram(t, e2e.Binary(t), pod...)
	p.AwaitLog("no xDS stream")
	if strings.Contains(p.Log(), "msg=ready") {
		t.Error("it serves with no limits")
	}
	c.start(perAddress(2, yearly))
	p.AwaitLog("msg=ready")
	c.wantCalls(p, 2)
	p.Stop()
	c.wantCalls(e2e.Start(t, pod...), 0)
}

func TestANodeRestartsWithItsLastGoodLimits(t *testing.T) {
	t.Parallel()
	c := newControlPlane(t)
	pod := c.pod("FORCE_START_WITHOUT_INITIAL_CONFIG=false", "STATE_DIRECTORY="+t.TempDir())
	c.start(perAddress(2, yearly))
	p := e2e.Start(t, pod...)
	c.set("2", perAddress(100, rlsconfig.RateLimitUnit_UNKNOWN))
	c.awaitReply("1", "needs a unit")
	p.Stop()
	c.stop()

	p = e2e.Start(t, pod...)
	c.wantCalls(p, 2)
	c.start() // with every limit removed, which has to outlast a restart too
	c.awaitReply("1", "")
	p.Stop()
	c.stop()

	p = e2e.StartProgram(t, e2e.Binary(t), pod...)
	p.AwaitLog("waiting for the first limits")
}

func TestAControlPlaneMustProveItsName(t *testing.T) {
	t.Parallel()
	c := newControlPlane(t)
	c.start(perAddress(0, yearly))
	for variable, cause := range map[string]string{
		"CONFIG_GRPC_XDS_SERVER_TLS_CACERT=" + issue(t, "other.test", nil).certFile: "unknown authority",
		"CONFIG_GRPC_XDS_SERVER_TLS_SAN=other.test":                                 "not other.test",
	} {
		e2e.Start(t, c.pod(variable)...).AwaitLog(cause)
	}
	wantText(t, e2e.Run(t, c.pod("CONFIG_GRPC_XDS_CLIENT_TLS_KEY=absent.pem")...).Stderr, "xDS: certificate", "absent.pem")
}
