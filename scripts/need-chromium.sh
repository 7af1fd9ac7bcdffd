#!/bin/sh
# Prints the path of a Chromium for the console's browser test. If there is none, it installs
# one with apt or Homebrew, and fails if it cannot.
set -eu

locate() {
	for name in "${TOOLGW_TEST_BROWSER:-chromium}" chromium-browser google-chrome \
		"/Applications/Chromium.app/Contents/MacOS/Chromium"; do
		if command -v "$name"; then exit 0; fi
	done
}

locate
echo "The browser test needs Chromium: installing it." >&2
if command -v apt-get >/dev/null; then
	sudo=$([ "$(id -u)" = 0 ] || echo sudo)
	$sudo apt-get update -qq >&2 || true # One broken package source need not stop the install.
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >&2 || true
elif command -v brew >/dev/null; then
	brew install --cask chromium >&2 || true
fi
locate
echo "Chromium could not be installed. Put chromium on the PATH, or name a browser in TOOLGW_TEST_BROWSER." >&2
exit 1
