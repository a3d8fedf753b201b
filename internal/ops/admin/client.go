package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidegate/tidegate/policy"
)

// Client calls one node's admin API.
type Client struct {
	// Addr is a URL, or an address as --admin-listen takes it.
	Addr  string
	Token string
}

const maxAnswerBytes = 64 << 20

// Call posts question to path or, if it is nil, gets path. It returns the answer's JSON.
func (c Client) Call(ctx context.Context, path string, question any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	body, err := c.open(ctx, path, question)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, maxAnswerBytes))
}

// Stream is Call for an answer of any length, which it copies to w as it comes.
func (c Client) Stream(ctx context.Context, path string, question any, w io.Writer) error {
	body, err := c.open(ctx, path, question)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(w, body); err != nil {
		return fmt.Errorf("the output is incomplete, so do not use it: %w", err)
	}
	return nil
}

// open returns the body of an answer that is a success.
func (c Client) open(ctx context.Context, path string, question any) (io.ReadCloser, error) {
	req, err := c.request(ctx, path, question)
	if err != nil {
		return nil, err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w; check that the node has this --admin-listen", err)
	}
	if kind := res.Header.Get("Content-Type"); res.StatusCode == http.StatusOK && (kind == "application/json" || kind == csvType) {
		return res.Body, nil
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, maxAnswerBytes))
	if err != nil {
		return nil, err
	}
	var problem struct {
		Detail string `json:"detail"`
	}
	// The proxy's own port also answers 401, to a stranger, but names no realm.
	fromProxy := res.Header.Get("WWW-Authenticate") == "Bearer"
	if json.Unmarshal(body, &problem) != nil || problem.Detail == "" || fromProxy {
		return nil, fmt.Errorf("%s answered %d, and not as Tidegate's --admin-listen would", req.URL.Host, res.StatusCode)
	}
	if res.StatusCode == http.StatusUnauthorized {
		problem.Detail += "; give it with --admin-token-file or TIDEGATE_ADMIN_TOKEN"
	}
	return nil, &fault{res.StatusCode, strings.TrimPrefix(problem.Detail, policy.ErrBadRequest.Error()+": ")}
}

func (c Client) request(ctx context.Context, path string, question any) (*http.Request, error) {
	method, body := http.MethodGet, new(bytes.Buffer)
	if question != nil {
		method = http.MethodPost
		if err := json.MarshalWrite(body, question); err != nil {
			return nil, err
		}
	}
	base := strings.TrimSuffix(c.Addr, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	req, err := http.NewRequestWithContext(ctx, method, base+path, body)
	if err != nil {
		return nil, err
	}
	if host := req.URL.Hostname(); cmp.Or(host, "::") == "::" || host == "0.0.0.0" { // every address, and so this machine's
		req.URL.Host, req.Host = "localhost:"+req.URL.Port(), ""
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return req, nil
}
