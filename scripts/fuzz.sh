#!/bin/sh
# Runs every fuzz target in turn, because go test can fuzz only one at a time.
# The arguments are passed to go test.
set -eu

for file in $(find . -name node_modules -prune -o -name '*_test.go' -exec grep -l '^func Fuzz' {} + | sort); do
	for target in $(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' "$file"); do
		echo "$target in $file"
		go test -run '^$' -fuzz "^$target\$" "$@" "$(dirname "$file")"
	done
done
