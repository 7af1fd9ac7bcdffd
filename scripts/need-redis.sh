#!/bin/sh
# Installs redis-server with apt or Homebrew if it is not on the PATH, and fails if it cannot.
# The tests start their own servers.
set -eu
. "$(dirname "$0")/packages.sh"

found redis-server || install_package redis-server redis-server redis
if ! found redis-server; then
	echo "The tests need redis-server, and it could not be installed with apt or Homebrew." >&2
	echo "Install Redis 7 or later, put redis-server on the PATH, and run make test again." >&2
	exit 1
fi
