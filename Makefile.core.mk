.DEFAULT_GOAL := build
.PHONY: dist image sample-image test-dist FORCE
.PHONY: chart manifests test-sidecar-ipv4 test-sidecar-ipv6
.PHONY: build run test test-interop test-sidecar conformance test-ui test-node test-upgrade robustness fuzz bench lint kube-apiserver clean help

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Through GOFLAGS the linters get the flag too, and so reuse what the tests compile.
ifeq ($(RACE),1)
export GOFLAGS := $(shell go env GOFLAGS) -race
endif
PKGS ?= ./...
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
ARCH ?= $(shell go env GOARCH)
STAMP = -X github.com/pilotd/pilotd/pilot/internal/version.Release=$(VERSION)
# Only tests call the validators of Envoy's protos, which would take 4 MiB of pilotd's memory.
LEAN = -tags disable_pgv
FUZZTIME ?= 20s

build: ## Build out/bin/pilotd
	go build $(LEAN) -ldflags '$(STAMP)' -o out/bin/pilotd ./pilot/cmd/pilotd

run: build ## Show a gRPC client following changes, then serve until Ctrl-C (ARGS=-once exits instead)
	go build -o out/bin/demo ./tools/demo
	@out/bin/demo -pilotd out/bin/pilotd $(ARGS)

# go vet belongs to lint; here it would analyse every dependency a second time.
# The tests mostly wait, so more of them run at once than there are cores.
test: kube-apiserver ## Run the tests (RACE=1 for the race detector; PKGS and ARGS go to go test)
	@tools/install.sh helm haproxy coredns iproute2
	go test -vet=off -parallel 4 -timeout 20m $(PKGS) $(ARGS)

test-interop: kube-apiserver ## Run the traffic scenarios from grpc-go, C-core, Node, Java, Envoy and sidecars (RACE and ARGS as for test)
	@tools/install.sh helm grpcio grpc-js envoy java iproute2
	go test -vet=off -tags interop -count=1 -parallel 8 -timeout 30m ./tools/interop $(ARGS)
	go test -vet=off -tags interop -count=1 -run WithEnvoy ./tools/bench $(ARGS)
	$(MAKE) test-sidecar

TEST_SIDECAR = go test -vet=off -tags interop -count=1 -timeout 30m ./tools/sidecar
# These need IPv4, or have nothing to do with the family.
IPV4_ONLY = Fleet|DualStack|WithoutKubernetes|PlaintextPort|TwoNetworks|StatusSpares|GatewayCertificates|BeatsAMeshRoute|VerdictsAgree|BetweenRevisions
test-sidecar: kube-apiserver ## Run injected pods with real capture rules and Envoy, and again without IPv4 (RACE and ARGS as for test)
	@tools/install.sh helm envoy iproute2
	$(MAKE) --jobs 2 --keep-going --output-sync test-sidecar-ipv4 test-sidecar-ipv6

# They run side by side, since each begins with tests that run alone and mostly wait.
test-sidecar-ipv4:
	$(TEST_SIDECAR) -parallel 3 $(ARGS)
test-sidecar-ipv6:
	$(TEST_SIDECAR) -parallel 1 -skip '$(IPV4_ONLY)' $(ARGS) -ipv6only

conformance: kube-apiserver ## Run the Gateway API's conformance suite, and write out/conformance-report.yaml (RACE and ARGS as for test)
	@tools/install.sh helm envoy iproute2
	go test -vet=off -tags conformance -count=1 -parallel 6 -timeout 30m ./tools/conformance $(ARGS)

test-ui: kube-apiserver ## Test the status page in Chromium, and the dashboard and alerts with promtool
	@tools/install.sh helm chromium promtool
	go test -vet=off -tags ui -count=1 -run 'StatusPage|Dashboard' ./tools/e2e $(ARGS)

test-node: kube-apiserver ## Install the chart on a real kubelet, in a QEMU guest (slow, so not in CI)
	@tools/install.sh helm coredns iproute2 envoy
	@tools/node/install.sh
	$(MAKE) image sample-image chart out/node/pause-image.tar out/node/modes-image.tar VERSION=node ARCH=amd64
	go test -vet=off -tags node -count=1 -timeout 1h -v ./tools/node $(ARGS)

# The commit of the last release.
RELEASED ?= b484b2d
test-upgrade: kube-apiserver ## Upgrade the chart and binary of the commit RELEASED under calls (builds that commit, so not in CI)
	@tools/install.sh helm iproute2
	rm -rf out/released && mkdir -p out/released/out
	git archive --output out/released/out/source.tar '$(RELEASED)'
	tar -xf out/released/out/source.tar -C out/released
	ln -s ../../tools out/released/out/tools
	go -C out/released build -buildvcs=false -ldflags=-w -o out/pilotd ./pilot/cmd/pilotd
	out/released/manifests/charts/package.sh v0.0.0-released out/released/out
	go test -vet=off -tags upgrade -count=1 -timeout 20m ./tools/upgrade $(ARGS)

robustness: kube-apiserver ## Break a real mesh at random and check what clients see (ARGS=-h lists the options)
	@tools/install.sh envoy iproute2
	go run ./tools/robustness $(ARGS)

fuzz: ## Run each fuzzer for FUZZTIME
	git grep -E --only-matching '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
	  go test -vet=off -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$${file%/*}" || exit; \
	done

# It measures pilotd linked statically, as a release is.
bench: kube-apiserver ## Measure pilotd (PEER=istiod's binary measures that too; ARGS=-h lists the rest)
	@tools/install.sh envoy iproute2
	CGO_ENABLED=0 go run ./tools/bench -peer '$(PEER)' $(ARGS)

chart: ## Package the Helm chart, with Istio's CRDs, in out/dist
	@tools/install.sh helm
	manifests/charts/package.sh '$(VERSION)' out/dist

manifests: chart ## Write the chart as plain YAML to out/manifests/pilotd.yaml (ARGS go to helm template)
	@mkdir -p out/manifests
	out/tools/bin/helm template pilotd out/dist/pilotd-[0-9]*.tgz --namespace istio-system $(ARGS) >out/manifests/pilotd.yaml

# The linter's cache holds absolute paths, so one that another checkout wrote can report lines that are exempt.
lint: export GOLANGCI_LINT_CACHE ?= $(CURDIR)/out/lint-cache
lint: ## Run golangci-lint, go vet, shellcheck, Checkstyle, Biome and tsc
	@tools/install.sh golangci-lint shellcheck biome tsc
	out/tools/bin/golangci-lint run --build-tags interop,ui,node,conformance,upgrade ./...
	go vet -tags interop,ui,node,conformance,upgrade ./...
	git ls-files -z --cached --others --exclude-standard '*.sh' .ci/run | xargs -0 out/tools/bin/shellcheck
	tools/interop/java/lint.sh
	out/tools/bin/biome lint --error-on-warnings pilot/internal/admin/page
	out/tools/bin/tsc --noEmit --allowJs --checkJs --strict --target es2023 --module es2022 pilot/internal/admin/page/*.js

# The stem is OS/ARCH. Setting GOFLAGS keeps out the caller's flags and the state of the checkout.
BUILD_STATIC = CGO_ENABLED=0 GOOS=$(*D) GOARCH=$(*F) GOFLAGS=-buildvcs=false go build -trimpath -ldflags '-s -w $(STAMP)' -o $@
out/static/%/pilotd: FORCE
	$(BUILD_STATIC) $(LEAN) ./pilot/cmd/pilotd
out/static/%/smoke: FORCE
	$(BUILD_STATIC) ./tools/smoke

out/node/%-image.tar: out/bin/pack
	CGO_ENABLED=0 GOFLAGS=-buildvcs=false go build -trimpath -ldflags '-s -w' -o out/node/$* ./tools/node/$*
	out/bin/pack image $@ $*:node out/node/$*

out/bin/pack: FORCE
	go build -o $@ ./tools/pack

dist: out/bin/pack $(PLATFORMS:%=out/static/%/pilotd) ## Write archives for PLATFORMS, the chart and checksums to out/dist
	rm -f out/dist/pilotd-*.tar.gz out/dist/pilotd-*.tgz out/dist/SHA256SUMS
	$(MAKE) chart
	$(foreach p,$(PLATFORMS),out/bin/pack archive out/dist/pilotd-$(VERSION)-$(subst /,-,$p).tar.gz out/static/$p/pilotd LICENSE README.md &&) \
	out/bin/pack checksums out/dist/SHA256SUMS out/dist/pilotd-*.tar.gz out/dist/pilotd-*.tgz

image: out/bin/pack out/static/linux/$(ARCH)/pilotd ## Write the image pilotd:VERSION for ARCH to out/dist/pilotd-image.tar
	out/bin/pack image --link pilot-agent out/dist/pilotd-image.tar pilotd:$(VERSION) out/static/linux/$(ARCH)/pilotd

sample-image: out/bin/pack out/static/linux/$(ARCH)/smoke ## Write the samples' image smoke:sample to out/dist/smoke-image.tar
	out/bin/pack image out/dist/smoke-image.tar smoke:sample out/static/linux/$(ARCH)/smoke

test-dist: ## Run the demo on pilotd from the archive, the image and go install (slow, so not in CI)
	tools/pack/test-dist.sh '$(VERSION)'

kube-apiserver: ## Install kube-apiserver for the tests, unless there is one already
	@tools/install.sh kube-apiserver

clean: ## Remove all that was built or installed
	rm -rf out

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
