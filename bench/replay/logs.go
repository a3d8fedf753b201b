//go:build unix

package main

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"time"
)

// traffic describes a generated log.
type traffic struct {
	name      string
	lines     int
	perSecond int
	// passersBy makes half of the requests come from clients that are never seen again.
	passersBy bool
	json, zip bool
	// wrapped puts the container runtime's prefix before each line.
	wrapped bool
	// rules is the rules file, if not threeRules.
	rules string
}

var (
	routes = []string{"/api/orders/%d", "/api/users/%d/profile", "/api/search?q=shoes&page=%d", "/static/img/%d.png", "/Products/%d/Reviews", "/health?probe=%d"}
	agents = []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1",
		"python-requests/2.32.3",
	}
)

type request struct {
	at                    time.Time
	client, target, agent string
}

// requests come from 50,000 regular clients of very unequal weight, a tenth of them on IPv6,
// with one in fifty up to two minutes late.
func (t traffic) requests(random *rand.Rand) iter.Seq[request] {
	return func(yield func(request) bool) {
		regulars := rand.NewZipf(random, 1.1, 8, 49_999)
		start := time.Date(2025, time.March, 3, 9, 0, 0, 0, time.UTC)
		for i := range t.lines {
			at := start.Add(time.Duration(i) * time.Second / time.Duration(t.perSecond))
			if random.IntN(50) == 0 {
				at = at.Add(-time.Duration(random.IntN(120)) * time.Second)
			}
			n := int(regulars.Uint64())
			if t.passersBy && i%2 == 0 {
				n = 50_000 + i/2
			}
			client := fmt.Sprintf("10.%d.%d.%d", n>>16, n>>8&255, n&255)
			if n%10 == 9 {
				client = fmt.Sprintf("2001:db8:%x:%x::%x", n>>16, n&0xffff, random.IntN(0xffff))
			}
			if !yield(request{at, client, fmt.Sprintf(routes[random.IntN(len(routes))], random.IntN(100_000)), agents[n%len(agents)]}) {
				return
			}
		}
	}
}

func (t traffic) write(path string) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var to io.Writer = file
	if t.zip {
		zip := gzip.NewWriter(file)
		defer func() { err = errors.Join(err, zip.Close()) }()
		to = zip
	}
	w := bufio.NewWriterSize(to, 1<<16)
	random := rand.New(rand.NewPCG(1, 2))
	for r := range t.requests(random) {
		if t.wrapped {
			fmt.Fprint(w, r.at.Format(time.RFC3339Nano), " stdout F ")
		}
		if t.json {
			fmt.Fprintf(w, `{"level":"info","ts":%d.%06d,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":%q,"remote_port":"40112","proto":"HTTP/2.0","method":"GET","host":"shop.example","uri":%q,"headers":{"User-Agent":[%q],"Accept":["*/*"]}},"duration":%.6f,"size":%d,"status":200,"resp_headers":{"Server":["Caddy"]}}`+"\n",
				r.at.Unix(), r.at.Nanosecond()/1000, r.client, r.target, r.agent, random.ExpFloat64()/50, random.IntN(20_000))
		} else {
			fmt.Fprintf(w, `%s - - [%s] "GET %s HTTP/1.1" 200 %d "https://shop.example/products/%d" "%s"`+"\n",
				r.client, r.at.Format("02/Jan/2006:15:04:05 -0700"), r.target, random.IntN(20_000), random.IntN(1000), r.agent)
		}
	}
	return w.Flush()
}
