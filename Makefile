# The race detector needs cgo, and cgo needs a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC | cut -d' ' -f1) >/dev/null && echo -race)

# The module is compiled in two modes only, since each mode compiles every dependency again.
# STATIC is the mode of the shipped binary. Every target but test uses it.
STATIC = CGO_ENABLED=0 GOFLAGS="-trimpath $$GOFLAGS"
# TEST_MODE is the mode of test. The tag gives Pebble the Go zstd of the shipped binary. With
# cgo it would otherwise compile a large C library.
TEST_MODE = $(RACE) -tags pebblegozstd

# These hand the binaries that make has just built to the end-to-end tests, so that each test
# package does not link its own. See test/rig/binary.go.
WITH_BINARY = TOOLGW_TEST_BINARY="$(CURDIR)/bin/toolgw"
WITH_RACE_BINARY = TOOLGW_TEST_RACE_BINARY="$(CURDIR)/bin/toolgw-race"

.PHONY: build build-race test soak test-valkey fuzz conformance everyday example-claims test-resume lint release test-release test-browser test-clients bench

# build writes a static binary to bin/toolgw.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/toolgw ./cmd/toolgw

# build-race writes bin/toolgw-race, the gateway that test runs under the race detector.
build-race:
	go build $(TEST_MODE) -ldflags=-w -o bin/toolgw-race ./cmd/toolgw

# test runs every test, on both stores. It installs redis-server and PostgreSQL if they are missing.
# Most tests wait for other processes, so more run at once than there are cores. The slow
# end-to-end packages go first, so that the quick ones keep every core busy until the end.
# GORACE stops the race detector from sleeping for a second at the end of each package.
test: build $(if $(RACE),build-race)
	@sh scripts/need-redis.sh
	@sh scripts/need-postgres.sh
	$(if $(RACE),,@echo "testing without the race detector, which needs cgo and a C compiler")
	$(WITH_BINARY) $(if $(RACE),$(WITH_RACE_BINARY)) GORACE="atexit_sleep_ms=0 $$GORACE" \
		go test -count=1 -timeout 30m -vet=off -parallel 6 $(TEST_MODE) ./test/... ./...

# test-valkey runs the Redis tests against Valkey: those of the store, and those of gateways
# on Sentinel and Cluster. It installs valkey-server if that is missing.
test-valkey: build
	server=$$(sh scripts/need-valkey.sh) && export TOOLGW_TEST_REDIS="$$server" $(STATIC) $(WITH_BINARY) && \
		go test -count=1 -vet=off -parallel 6 ./internal/store/redisstore && \
		go test -count=1 -vet=off -parallel 6 -run '^TestRedis' ./test

# soak runs test/storm for ACTIONS actions, with one fault for every 200. It prints a table of
# the results, and keeps the history of each run. SEED=N repeats a schedule of faults.
ACTIONS ?= 100000
soak: build
	@sh scripts/need-redis.sh
	@sh scripts/need-postgres.sh
	$(STATIC) $(WITH_BINARY) \
		go test -count=1 -vet=off -timeout 1h -v -run '^TestStorm$$' ./test/storm -soak $(ACTIONS) $(if $(SEED),-seed $(SEED))

# conformance runs the official MCP suite and the TypeScript SDK through the gateway.
# It needs npm, which installs Node 22 and the other packages into test/conformance.
conformance: build test/conformance/node_modules/.installed
	$(STATIC) $(WITH_BINARY) go test -count=1 -vet=off -tags conformance -v ./test/conformance

# everyday does ordinary work on real services, once directly and once through a gateway with
# no config, and prints what differs. It needs npm, and micromamba or conda, to install the
# services. TOOLGW_BIN=/full/path tests another build of toolgw.
TOOLGW_BIN ?= $(CURDIR)/bin/toolgw
EVERYDAY_PACKAGES = gitea=1.25.5 git etcd=3.4.16 meilisearch=1.5.1 supervisor=4.3.0 boto3=1.43 moto=5.1 flask flask-cors
everyday: build test/everyday/node_modules/.installed
	services=$$(sh scripts/need-conda.sh everyday $(EVERYDAY_PACKAGES)) && cd test/everyday && \
		PATH="$$services:$$PATH" $(STATIC) TOOLGW_TEST_BINARY="$(TOOLGW_BIN)" go test -count=1 -vet=off -tags everyday -skip '^TestClients'

# test-clients runs curl, git, Node's fetch, httpx and boto3 through the forward proxy, with the
# variables that docs/agents.md gives. It needs micromamba or conda, to install them.
CLIENT_PACKAGES = python=3.13 httpx=0.28 boto3=1.43 moto=5.1 flask flask-cors nodejs=24 curl git
test-clients: build
	programs=$$(sh scripts/need-conda.sh clients $(CLIENT_PACKAGES)) && \
		PATH="$$programs:$$PATH" $(STATIC) $(WITH_BINARY) go test -count=1 -vet=off -tags everyday -run '^TestClients' ./test/everyday

# example-claims runs the LangGraph workflow in examples/claims, and fails unless it ends as it
# should. It needs micromamba or conda, to install Python and the packages.
CLAIMS_PACKAGES = python=3.12 langgraph=1.1 langgraph-prebuilt=1.0.8 langchain-core=1.2 httpx=0.28 flask=3.1
example-claims: build
	programs=$$(sh scripts/need-conda.sh claims $(CLAIMS_PACKAGES)) && \
		PATH="$(CURDIR)/bin:$$PATH" "$$programs/python" -E -s examples/claims/main.py bin/case-file.jsonl

# test-resume kills the three agents in examples/resume at every step, and starts them again. It
# needs micromamba or conda, to install Python, Node and the SDKs. conda-forge's packages of the two
# Python SDKs conflict, so each has an environment of its own.
OPENAI_AGENTS_PACKAGES = python=3.12 openai-agents=0.10.5 openai=2.29 mcp=1.28 httpx=0.28 nodejs=24
LANGGRAPH_PACKAGES = python=3.12 langgraph=1.1 langgraph-prebuilt=1.0.8 langchain-core=1.2 langchain-openai=1.1 langsmith=0.7 httpx=0.28
test-resume: build
	@sh scripts/need-redis.sh
	sh scripts/need-conda.sh langgraph $(LANGGRAPH_PACKAGES) >/dev/null
	programs=$$(sh scripts/need-conda.sh openai-agents $(OPENAI_AGENTS_PACKAGES)) && \
		PATH="$$programs:$$PATH" $(MAKE) examples/resume/node_modules/.installed
	$(STATIC) $(WITH_BINARY) go test -count=1 -vet=off -timeout 30m -parallel 4 -tags resume ./test/resume

%/node_modules/.installed: %/package.json
	cd $* && npm install --include=dev --no-package-lock --no-audit --no-fund --loglevel=error
	touch $@

# fuzz runs every fuzz target for FUZZTIME. A failing input is kept in its package's testdata.
FUZZTIME ?= 10s
fuzz:
	@sh scripts/fuzz.sh -fuzztime $(FUZZTIME)

# lint runs gofmt, go vet, go mod tidy -diff and golangci-lint. It changes nothing.
lint:
	@sh scripts/lint.sh

# release writes archives of static binaries, and SHA256SUMS, to dist/.
# TARGETS="linux/amd64 darwin/arm64" limits the platforms, and VERSION=v1.2.3 sets the version.
release:
	@sh scripts/release.sh

# test-release installs toolgw in each way that a user can, and runs it outside the checkout.
test-release:
	CGO_ENABLED=0 go test -count=1 -trimpath -tags release -timeout 30m -v ./test/release

# test-browser uses the console in a real Chromium, which it installs if that is missing.
test-browser: build
	browser=$$(sh scripts/need-chromium.sh) && \
		TOOLGW_TEST_BROWSER="$$browser" $(STATIC) $(WITH_BINARY) \
		go test -count=1 -vet=off -tags browser -run '^TestInChromium' ./test/console

# bench compares toolgw with Caddy, Traefik and nginx. They, wrk, redis-server and PostgreSQL must be
# installed. BENCH holds flags and the parts to run, as in BENCH="-rounds 3 latency".
bench: build
	go run ./bench $(BENCH)
