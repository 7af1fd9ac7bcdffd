#!/bin/sh
# Runs every static check on all code, tests too, and fails if any of them does.
set -eu
cd "$(dirname "$0")/.."

version=2.12.2

# These are the settings of make build, so that the two share compiled packages.
export CGO_ENABLED=0 GOFLAGS="-trimpath ${GOFLAGS:-}"

# golangci runs the pinned version of golangci-lint. If that is not on the PATH, it is installed
# into bin/: prebuilt if micromamba is available, and otherwise from source.
golangci() {
	if golangci-lint version 2>/dev/null | grep -Eq "version v?$version "; then
		golangci-lint "$@"
		return
	fi
	dir=$PWD/bin/golangci-lint-$version
	if [ ! -x "$dir/bin/golangci-lint" ] && command -v micromamba >/dev/null; then
		micromamba create -y -q -p "$dir" -c conda-forge --no-deps "golangci-lint=$version" || true
	fi
	if [ ! -x "$dir/bin/golangci-lint" ]; then
		GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version" || return
	fi
	"$dir/bin/golangci-lint" "$@"
}

formatted() {
	files=$(gofmt -l .) || return
	[ -z "$files" ] && return
	printf 'Run gofmt -w on:\n%s\n' "$files"
	return 1
}

failed=
check() {
	name=$1
	shift
	echo "== $name"
	"$@" || failed="$failed, $name"
}

check gofmt formatted
check "go vet" go vet ./...
check "go mod tidy" go mod tidy -diff
check golangci-lint golangci run ./...

if [ -n "$failed" ]; then
	echo "Failed:${failed#,}" >&2
	exit 1
fi
