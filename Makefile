BUF           := .tools/buf-v1.75.0/buf
PROTOC_GEN    := .tools/protoc-gen-go-lite-v0.17.0/protoc-gen-go-lite
GOLANGCI_LINT := .tools/golangci-lint-v2.15.0/golangci-lint

# How many sandboxes "make conformance" uses.
JOBS ?= 4

# Property tests draw the same cases each time. Give another seed to try others.
export RAPID_SEED ?= 1

.PHONY: build try test lint generate conformance bench bench-scale clean help

build: ## Build the programs and the Slurm command names in bin/
	@scripts/build

try: build ## Run a job on a throw-away cluster
	@scripts/try

test: ## Run the tests
	go test ./...

lint: $(GOLANGCI_LINT) ## Check the code's style
	$(GOLANGCI_LINT) run --build-tags "$$(pkg-config --exists pmix 2>/dev/null && echo pmix)" ./...

generate: $(BUF) $(PROTOC_GEN) ## Rewrite the code from proto/, and docs/compatibility.md
	PATH="$(abspath $(dir $(PROTOC_GEN))):$$PATH" $(BUF) generate
	go test ./internal/cli/commands -run TestCompatibilityPage -update

conformance: build ## Compare Quad's answers with Slurm's (as root)
	@test/conformance/conform --jobs $(JOBS) scripts/with-cluster test/conformance/cases/*.sh
	@SITE=policy-site.conf test/conformance/conform --jobs $(JOBS) scripts/with-cluster test/conformance/policy-cases/*.sh

bench: build ## Time Quad against a tuned Slurm (as root; see test/conformance/install-slurm)
	bench/versus scripts/with-cluster test/conformance/with-slurm

bench-scale: ## Measure the controller with 10,000 nodes and a million waiting jobs
	go run ./bench/scale

clean: ## Remove what was built and downloaded
	rm -rf bin .tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' Makefile

# A tool's folder ends with its version.
install = GOBIN="$(abspath $(@D))" go install $(1)@$(lastword $(subst -, ,$(@D)))

$(BUF):
	$(call install,github.com/bufbuild/buf/cmd/buf)

$(PROTOC_GEN):
	$(call install,github.com/aperturerobotics/protobuf-go-lite/cmd/protoc-gen-go-lite)

$(GOLANGCI_LINT):
	$(call install,github.com/golangci/golangci-lint/v2/cmd/golangci-lint)
