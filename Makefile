LINT_VERSION := v2.15.0
LINT := $(CURDIR)/.tools/golangci-lint-$(LINT_VERSION)
MODULES = $(patsubst %/go.mod,%,$(shell find . -name go.mod))

# Debian keeps nginx in sbin.
export PATH := $(PATH):/usr/sbin

.PHONY: test bench soak fuzz lint dist

test: ## Run every test, with the race detector
	@scripts/install-test-programs
	@set -e; for module in $(MODULES); do (cd $$module && go test -race ./...); done

bench: ## Run every benchmark, or those named in BENCH
	@$(MAKE) -k --no-print-directory -C bench $(BENCH)

SOAK ?= 3m
soak: ## Run servers under load and faults, for about SOAK
	@scripts/install-test-programs
	go test ./soak -count=1 -v -timeout 0 -soak $(SOAK)

FUZZ ?= 10s
fuzz: ## Run each fuzz target for FUZZ
	@scripts/fuzz $(FUZZ)

lint: $(LINT) ## Check formatting, and run go vet and golangci-lint on every module
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not formatted: $$unformatted"; exit 1; }
	@set -e; for module in $(MODULES); do (cd $$module && go vet ./... && $(LINT) run ./...); done

dist: ## Build the release archives
	@scripts/dist

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(@D)/golangci-lint $@
