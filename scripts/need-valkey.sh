#!/bin/sh
# Prints the path of valkey-server. If it is missing, it installs it with Homebrew, micromamba
# or apt, and fails if it cannot. The tests start their own servers.
set -eu
cd "$(dirname "$0")/.."
PATH="$PATH:$PWD/bin/valkey/bin"

found() { command -v "$1" >/dev/null 2>&1; }

with_apt() {
	if [ "$(id -u)" = 0 ]; then set -- env; else set -- sudo env; fi
	"$@" apt-get update -qq || true # One broken package source need not stop the install.
	"$@" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends valkey-server
}

# try INSTALLER COMMAND... runs the command if Valkey is still missing and INSTALLER exists.
try() {
	if ! found valkey-server && found "$1"; then
		echo "The tests need valkey-server: trying $1." >&2
		shift
		"$@" >&2 || true
	fi
}

try brew brew install valkey
try micromamba micromamba create -y -q -p "$PWD/bin/valkey" -c conda-forge valkey-server
try apt-get with_apt

if ! command -v valkey-server; then
	echo "The tests need valkey-server, and it could not be installed with Homebrew, micromamba or apt." >&2
	echo "Install Valkey, put valkey-server on the PATH, and run make test-valkey again." >&2
	exit 1
fi
