#!/bin/sh
# Installs PostgreSQL with apt or Homebrew if it is missing, and fails if it cannot.
# The tests start their own servers.
set -eu
. "$(dirname "$0")/packages.sh"

# Debian keeps the server's programs off the PATH.
has_postgres() { found initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; }

has_postgres || install_package PostgreSQL postgresql postgresql
if ! has_postgres; then
	echo "The tests need PostgreSQL, and it could not be installed with apt or Homebrew." >&2
	echo "Install PostgreSQL 14 or later, put initdb and postgres on the PATH, and run make test again." >&2
	exit 1
fi
