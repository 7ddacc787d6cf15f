.DEFAULT_GOAL := build
.PHONY: build run test test-interop bench lint kube-apiserver clean help

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Through GOFLAGS the linters get the flag too, and so reuse what the tests compile.
ifeq ($(RACE),1)
export GOFLAGS := $(shell go env GOFLAGS) -race
endif
PKGS ?= ./...

build: ## Build out/bin/pilotd
	go build -ldflags '-X github.com/pilotd/pilotd/pilot/internal/version.Release=$(VERSION)' -o out/bin/pilotd ./pilot/cmd/pilotd

run: build ## Show a gRPC client following changes, then serve until Ctrl-C (ARGS=-once exits instead)
	go build -o out/bin/demo ./tools/demo
	@out/bin/demo -pilotd out/bin/pilotd $(ARGS)

# go vet belongs to lint; here it would analyse every dependency a second time.
test: kube-apiserver ## Run the tests (RACE=1 for the race detector; PKGS and ARGS go to go test)
	@tools/install.sh haproxy
	go test -vet=off $(PKGS) $(ARGS)

# The scenarios mostly wait, so more of them run at once than there are cores.
test-interop: kube-apiserver ## Run the traffic scenarios from grpc-go, C-core and Node (RACE and ARGS as for test)
	@tools/install.sh grpcio grpc-js
	go test -vet=off -tags interop -count=1 -parallel 8 ./tools/interop $(ARGS)

bench: kube-apiserver ## Measure pilotd (PEER=istiod's binary measures that too; ARGS=-h lists the rest)
	go run ./tools/bench -peer '$(PEER)' $(ARGS)

lint: ## Run golangci-lint, go vet and shellcheck
	@tools/install.sh golangci-lint shellcheck
	out/tools/bin/golangci-lint run --build-tags interop ./...
	go vet -tags interop ./...
	git ls-files -z --cached --others --exclude-standard '*.sh' .ci/run | xargs -0 out/tools/bin/shellcheck

kube-apiserver: ## Install kube-apiserver for the tests, unless there is one already
	@tools/install.sh kube-apiserver

clean: ## Remove all that was built or installed
	rm -rf out

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
