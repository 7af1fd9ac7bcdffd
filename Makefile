# The race detector needs cgo, and cgo needs a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC | cut -d' ' -f1) >/dev/null && echo -race)

.PHONY: build test conformance lint

# build writes a static binary to bin/toolgw.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/toolgw ./cmd/toolgw

# test runs every test, on both stores. It installs redis-server if need be.
# Results are never cached: go test cannot see into the gateway that test/ builds.
test:
	@sh scripts/need-redis.sh
	$(if $(RACE),,@echo "testing without the race detector, which needs cgo and a C compiler")
	go test -count=1 $(RACE) ./...

# conformance runs the official MCP suite and the TypeScript SDK through the gateway.
# It needs npm, which installs Node 22 and the rest beside the tests.
conformance: test/conformance/node_modules/.installed
	go test -count=1 -tags conformance -v ./test/conformance

test/conformance/node_modules/.installed: test/conformance/package.json
	cd test/conformance && npm install --include=dev --no-package-lock --no-audit --no-fund --loglevel=error
	touch $@

# lint runs gofmt, go vet, go mod tidy -diff and golangci-lint, and changes nothing.
lint:
	@sh scripts/lint.sh
