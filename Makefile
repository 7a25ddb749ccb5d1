VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE ?= nodeseal:dev
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
SEED ?= 1
SEEDS ?= 1000000

# One static binary, and one build cache for it and the tests.
export CGO_ENABLED = 0

.PHONY: help build demo test test-lab test-vm simulate soak lab image dist check-dist lint generate check-generated check bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/nodeseal
	go build -ldflags '-X main.version=$(VERSION)' -o bin/nodeseal ./cmd/nodeseal

demo: build ## Watch four commits meet a nine-node cluster; ARGS=--keep leaves it up
	bin/nodeseal demo $(ARGS)

# The folder of a real Gitea, whose tests are skipped without one.
GITEA = NODESEAL_TOOLS=$$(command -v micromamba >/dev/null && dirname "$$(go run ./test/tools gitea)")

test: ## Run all tests but the two labs'; needs git, gpg and ssh-keygen
	go run ./test/tools kubernetes >/dev/null
	$(GITEA) go test -count=1 -p 2 -parallel 4 -timeout 45m ./...

test-lab: ## Run the scenarios on real nodes; needs root
	$(GITEA) go test -count=1 -tags lab -timeout 40m -v ./test/lab/...

test-vm: ## Run the scenarios in a virtual machine, or those that RUN matches; needs root
	go test -count=1 -tags vm -timeout 3h -v -run '$(RUN)' ./test/vm

simulate: ## Run SEEDS simulated fleets, from SEED on
	go test -count=1 -timeout 0 -v -run TestALivingFleet ./test/simulation -simulation.first $(SEED) -simulation.seeds $(SEEDS)

soak: ## Run the long soak, from SEED, and try the limits at their full size
	go test -count=1 -parallel 1 -timeout 60m -v -run 'TestSoak|TestLimit' ./test/e2e -soak.steps 500 -soak.seed $(SEED) -large

lab: ## Start a three-node cluster that runs Nodeseal; needs root
	go run ./test/lab/cmd/lab

image: build ## Build dist/nodeseal-image.tar, with no Docker engine
	mkdir -p dist
	go run ./hack/image --binary bin/nodeseal --tag $(IMAGE) -o dist/nodeseal-image.tar

dist: IMAGE = nodeseal:$(VERSION)
dist: ## Build a release into dist/: archives, images, install.yaml and checksums
	hack/dist.sh $(VERSION) $(IMAGE) $(PLATFORMS)

check-dist: dist ## Run the demo from the release, and from "go install" in a clone
	hack/check-dist.sh

lint: ## Run go vet and golangci-lint
	go vet -tags lab,vm ./...
	GOOS=darwin go vet ./cmd/nodeseal
	PATH="$$PATH:$$(command -v golangci-lint >/dev/null || go run ./test/tools golangci-lint)" golangci-lint run ./...

generate: ## Write the deep-copy code, the CRDs, the reference pages and the operator's alert rules
	go tool controller-gen object crd paths=./api/... output:crd:dir=config/crd
	go run ./hack/reference -o docs/reference
	config/monitoring/generate.sh

GENERATED = api/*/zz_* config/crd/* config/monitoring/prometheusrule.yaml docs/reference/*

check-generated: ## Fail if generated files or go.mod are out of date
	@before=$$(cat $(GENERATED) | cksum) && $(MAKE) -s generate && \
		{ test "$$before" = "$$(cat $(GENERATED) | cksum)" || { echo "generated files were out of date; commit them"; exit 1; }; }
	go mod tidy -diff

check: check-generated lint test ## Everything that CI runs but the lab

bench: ## Run the benchmarks that need no lab
	go test -run '^$$' -bench . -benchtime 1x -timeout 60m ./test/bench
	go test -run '^$$' -bench . -benchtime 3x -timeout 30m ./render/... ./source/... ./internal/...
