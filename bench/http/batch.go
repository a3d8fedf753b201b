package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/client"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const (
	batchSize     = 50
	clientCallers = 256
)

// compareBatches times /v1/batch against single checks, and the Go client against itself when it does not combine.
func (r *rig) compareBatches() error {
	server := redistest.Start(r)
	redis := server.URL() + "?prefix=bench&timeout=5s"
	fmt.Println("| Rules | Store | Single checks/s | In batches of 50 | Go client, separately | Go client, combining | Redis's limit |\n|---|---|---|---|---|---|---|")
	for _, rules := range [][2]string{
		{"one", fmt.Sprintf("rules: [{name: per-client, key: [ip], limit: %d/hour}]", plenty)},
		{"three", fmt.Sprintf(threeRules, plenty, "limit: 1000000/min")},
	} {
		for _, store := range [][]string{{"memory", "--state", "off"}, {"Redis", "--state", "off", "--store", redis}} {
			addr, err := r.startTidegate(rules[1], append([]string{"serve"}, store[1:]...)...)
			if err != nil {
				return err
			}
			single, err1 := connect(addr, checkRequests(clients), http.StatusOK)
			batches, err2 := connect(addr, batchRequests(), http.StatusOK)
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			var redisSeconds float64
			rates, ratios, err1 := race(single.round, func() (float64, error) {
				before := cpuSeconds(server)
				defer func() { redisSeconds += cpuSeconds(server) - before }()
				return batches.round()
			})
			clientRates, clientRatios, err2 := race(callers(addr, true), callers(addr, false))
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			// Redis decides on one thread, so this is the most that it could make in batches with a core to itself.
			limit := ""
			if store[0] == "Redis" {
				most := float64(batchSize*batches.sent.Load()) / redisSeconds
				limit = fmt.Sprintf("%.0f (%.1f×)", most, most/rates[0])
			}
			fmt.Printf("| %s | %s | %.0f | %.0f (%.1f×) | %.0f | %.0f (%.1f×) | %s |\n", rules[0], store[0],
				rates[0], batchSize*rates[1], batchSize*ratios[1], clientRates[0], clientRates[1], clientRatios[1], limit)
			r.stopLatest()
		}
	}
	return nil
}

func cpuSeconds(redis *redistest.Server) (total float64) {
	for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
		seconds, _ := strconv.ParseFloat(redis.Info(field), 64) // Redis writes a number.
		total += seconds
	}
	return total
}

func batchRequests() (requests [][]byte) {
	var checks []string
	for _, request := range checkRequests(clients) {
		_, check, _ := strings.Cut(string(request), "\r\n\r\n")
		if checks = append(checks, check); len(checks) == batchSize {
			body := `{"checks": [` + strings.Join(checks, ", ") + "]}"
			requests = append(requests, fmt.Appendf(nil, "POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
			checks = nil
		}
	}
	return requests
}

func callers(addr string, separately bool) trial {
	c, err := client.New(client.Config{URL: "http://" + addr, Separately: separately, Timeout: 10 * time.Second})
	requests := make([]client.Request, clients)
	for i := range requests {
		requests[i].Attributes = map[string]string{"ip": clientAddr(i), "path": "/orders/7", "header.X-Api-Key": fmt.Sprint("key-", i)}
	}
	return func() (float64, error) {
		if err != nil {
			return 0, err
		}
		var made, failed atomic.Int64
		var running sync.WaitGroup
		began := time.Now()
		for range clientCallers {
			running.Go(func() {
				for time.Since(began) < *span {
					if d, err := c.Check(context.Background(), requests[made.Add(1)%clients]); err != nil || !d.Allowed || d.Degraded {
						failed.Add(1)
					}
				}
			})
		}
		if running.Wait(); failed.Load() > 0 {
			return 0, fmt.Errorf("%d checks failed", failed.Load())
		}
		return float64(made.Load()) / time.Since(began).Seconds(), nil
	}
}
