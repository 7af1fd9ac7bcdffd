#!/bin/sh
# Installs redis-server with apt or Homebrew if it is not on the PATH, and fails if it cannot.
# The tests start their own servers.
set -eu

found() { command -v "$1" >/dev/null 2>&1; }

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

if found redis-server; then
	exit 0
fi

if found apt-get; then
	echo "The tests need redis-server: installing it with apt." >&2
	as_root apt-get update -qq || true # One broken package source need not stop the install.
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends redis-server || true
elif found brew; then
	echo "The tests need redis-server: installing it with Homebrew." >&2
	brew install redis || true
fi

if ! found redis-server; then
	echo "The tests need redis-server, and it could not be installed with apt or Homebrew." >&2
	echo "Install Redis 7 or later, put redis-server on the PATH, and run make test again." >&2
	exit 1
fi
