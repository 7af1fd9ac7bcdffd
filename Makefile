# The race detector needs cgo, and cgo needs a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC | cut -d' ' -f1) >/dev/null && echo -race)

# STATIC makes a test share the compiled packages of build.
STATIC = CGO_ENABLED=0 GOFLAGS="-trimpath $$GOFLAGS"

.PHONY: build test soak test-valkey fuzz conformance everyday lint release test-release test-browser bench

# build writes a static binary to bin/toolgw.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/toolgw ./cmd/toolgw

# test runs every test, on both stores. It installs redis-server if need be.
# Results are never cached: go test cannot see into the gateway that test/ builds.
# Most tests wait for other processes, so more run at once than there are cores.
test:
	@sh scripts/need-redis.sh
	$(if $(RACE),,@echo "testing without the race detector, which needs cgo and a C compiler")
	go test -count=1 -timeout 20m -vet=off -parallel 6 $(RACE) ./...

# test-valkey runs the Redis store's tests, and those of gateways on Sentinel and
# Cluster, on Valkey. It installs valkey-server if need be.
test-valkey:
	server=$$(sh scripts/need-valkey.sh) && export TOOLGW_TEST_REDIS="$$server" $(STATIC) && \
		go test -count=1 -vet=off -parallel 6 ./internal/store/redisstore && go test -count=1 -vet=off -parallel 6 -run '^TestRedis' ./test

# soak runs the fault storm at length, prints its figures and keeps its histories.
# SEED=N repeats a schedule. There is one fault for every 500 actions.
ACTIONS ?= 100000
soak:
	@sh scripts/need-redis.sh
	go test -count=1 -timeout 1h -v -run '^TestStorm$$' ./test/storm -soak $(ACTIONS) $(if $(SEED),-seed $(SEED))

# conformance runs the official MCP suite and the TypeScript SDK through the gateway.
# It needs npm, which installs Node 22 and the rest beside the tests.
conformance: test/conformance/node_modules/.installed
	go test -count=1 -tags conformance -v ./test/conformance

# everyday plays ordinary work on real services, directly and through a gateway with no
# config, and prints what differs. It needs npm, and micromamba or conda, which install them.
# TOOLGW_BIN=/full/path tries another build of toolgw.
everyday: test/everyday/node_modules/.installed
	services=$$(sh scripts/need-everyday.sh) && cd test/everyday && \
		PATH="$$services:$$PATH" $(STATIC) go test -count=1 -vet=off -tags everyday

test/%/node_modules/.installed: test/%/package.json
	cd test/$* && npm install --include=dev --no-package-lock --no-audit --no-fund --loglevel=error
	touch $@

# fuzz runs every fuzz target for FUZZTIME. A failing input is kept in its package's testdata.
FUZZTIME ?= 10s
fuzz:
	@sh scripts/fuzz.sh -fuzztime $(FUZZTIME)

# lint runs gofmt, go vet, go mod tidy -diff and golangci-lint, and changes nothing.
lint:
	@sh scripts/lint.sh

# release writes archives of static binaries, and SHA256SUMS, to dist/.
# TARGETS="linux/amd64 darwin/arm64" builds fewer, and VERSION=v1.2.3 names them.
release:
	@sh scripts/release.sh

# test-release installs toolgw in each way that a user can, and runs it outside the checkout.
test-release:
	CGO_ENABLED=0 go test -count=1 -trimpath -tags release -timeout 30m -v ./test/release

# test-browser uses the console in a real Chromium, which it installs if need be.
test-browser:
	browser=$$(sh scripts/need-chromium.sh) && \
		TOOLGW_TEST_BROWSER="$$browser" $(STATIC) go test -count=1 -vet=off -tags browser -run '^TestInChromium$$' ./test/console

# bench measures toolgw beside Caddy, Traefik and nginx, which must be on the PATH with
# wrk and redis-server. BENCH holds flags, and the parts to run if not all.
bench: build
	go run ./bench $(BENCH)
