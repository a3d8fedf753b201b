// Package gateways measures forward auth beside an empty handler and nginx's limit_req, and the
// outbound transport against a strict provider. It needs wrk, nginx and redis-server.
//
//	go test -C bench ./gateways -run '^$' -bench . -benchtime 1x
package gateways
