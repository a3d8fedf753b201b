package main

import (
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// protocol is how to charge a key once. Requests are encoded beforehand and answers are not read
// under load, so that the client costs the same, and little, for every server.
type protocol struct {
	method  string
	request func(key string) []byte
	// remaining reads what is left of the quota. It is nil for a server that does not count.
	remaining func(answer []byte) uint64
}

var envoyProtocol = protocol{
	method: rls.RateLimitService_ShouldRateLimit_FullMethodName,
	request: func(key string) []byte {
		message, _ := proto.Marshal(&rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{
			{Entries: []*common.RateLimitDescriptor_Entry{{Key: "remote_address", Value: key}}},
		}})
		return message
	},
	remaining: func(answer []byte) uint64 { return nestedNumber(answer, 2, 3) }, // statuses[0].limit_remaining
}

var gubernatorProtocol = protocol{
	method: "/pb.gubernator.V1/GetRateLimits",
	request: func(key string) []byte {
		const hits, millisecondsInADay = 1, 86_400_000
		limit := appendBytes(appendBytes(nil, 1, "edge"), 2, key)
		for i, number := range []uint64{hits, quota, millisecondsInADay} {
			limit = protowire.AppendVarint(protowire.AppendTag(limit, protowire.Number(3+i), protowire.VarintType), number)
		}
		return appendBytes(nil, 1, string(limit))
	},
	remaining: func(answer []byte) uint64 { return nestedNumber(answer, 1, 3) }, // responses[0].remaining
}

func appendBytes(message []byte, field protowire.Number, value string) []byte {
	return protowire.AppendString(protowire.AppendTag(message, field, protowire.BytesType), value)
}

// nestedNumber returns a number in a message within a message, or 0.
func nestedNumber(message []byte, outer, inner protowire.Number) uint64 {
	nested, _ := protowire.ConsumeBytes(field(message, outer))
	number, _ := protowire.ConsumeVarint(field(nested, inner))
	return number
}

// field returns the rest of message from the value of a field on.
func field(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted {
			return message[protowire.SizeTag(number):]
		}
		message = message[size:]
	}
}
