DEVSTACK := .stack/bin/devstack
GOLANGCI_LINT ?= golangci-lint
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: help demo test chaos bench lint dist distcheck up down $(DEVSTACK)

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(DEVSTACK) ## run the pipeline on private servers; FILE=events.jsonl publishes your own events
	@$(DEVSTACK) demo $(if $(FILE),--file "$(FILE)")

test: $(DEVSTACK) ## run every test with the race detector, starting the servers if they are not up
	@: > .stack/not-run; : > .stack/fakes
	@NOT_RUN_LIST="$(CURDIR)/.stack/not-run" $(DEVSTACK) with --fake-report=.stack/fakes go test -race -count=1 -timeout=15m ./...; \
		status=$$?; cat .stack/not-run .stack/fakes; exit $$status

chaos: $(DEVSTACK) ## run the fault suite and the RabbitMQ tests at full size; SEED=n reproduces a run
	@cd tests/chaos && go test -count=1 -timeout=60m -v -long $(if $(SEED),-seed=$(SEED))
	@$(DEVSTACK) with go test -count=1 -timeout=30m -v ./ingest/rabbitmq -run 'Cluster|KilledAtEachStep' -long

bench: ## run the benchmark on private servers; BENTO=path adds Bento, and ARGS=--help lists the options
	@go build -buildvcs=false -o .stack/bin/bench ./tools/bench
	@.stack/bin/bench $(if $(BENTO),--bento "$(BENTO)") $(ARGS)

lint: ## run go vet and golangci-lint
	go vet ./...
	$(GOLANGCI_LINT) run ./...

dist: ## build release archives in dist/; VERSION and PLATFORMS override the defaults
	@.ci/dist $(PLATFORMS)

distcheck: $(DEVSTACK) ## after make dist, unpack this platform's archive elsewhere and run the pipeline with it
	@$(DEVSTACK) with go test -race -count=1 -tags dist -run UnpackedArchive ./tests/e2e

up: $(DEVSTACK) ## start the local servers and write their addresses to .stack/env
	@$(DEVSTACK) up

down: $(DEVSTACK) ## stop the local servers and delete their data
	@$(DEVSTACK) down

$(DEVSTACK):
	@test -x $@ || echo "building the development tool (the first build takes a minute or two) ..."
	@go build -buildvcs=false -o $@ ./tools/devstack
