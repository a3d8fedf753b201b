# Each target is a section of docs/benchmarks.md.
TOPICS := memory policy http models state usage redis lease overload room envoy gateways replay
export PATH := $(PATH):/usr/sbin

.NOTPARALLEL:
.PHONY: bench programs $(TOPICS)

bench: $(TOPICS)

policy usage lease room envoy replay:
	go run ./$@ $(FLAGS)

memory:
	go run ./memory -rounds 9
	go run ./memory -part large -rounds 9
	go run ./memory -part awkward
	go run ./memory -part forms -rounds 9

http:
	go run ./http
	go run ./http -only ops
	go run ./http -only customers
	go run ./http -only batch
	go run ./http -only usage -span 400ms -rounds 9

models:
	go run ./http -only models

state:
	go run ./http -only state
	go run ./http -only state -keys 10000000

redis:
	go run ./redis

overload:
	go run ./overload pool
	go run ./overload cpu
	go run ./overload mixed
	go run ./overload sweep
	go run ./overload slots

gateways:
	@command -v wrk >/dev/null || { echo "This benchmark needs wrk."; exit 1; }
	go test ./gateways -run '^$$' -bench . -benchtime 1x

usage redis lease room envoy gateways: programs
programs:
	@../scripts/install-test-programs
