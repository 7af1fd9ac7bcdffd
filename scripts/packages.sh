# Functions for the scripts that install what the tests need.

found() { command -v "$1" >/dev/null 2>&1; }

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_package NAME APT_PACKAGE BREW_FORMULA never fails: its caller checks the result.
install_package() {
	if found apt-get; then
		echo "The tests need $1: installing it with apt." >&2
		as_root apt-get update -qq || true # One broken package source need not stop the install.
		as_root env DEBIAN_FRONTEND=noninteractive \
			apt-get install -y -qq --no-install-recommends "$2" || true
	elif found brew; then
		echo "The tests need $1: installing it with Homebrew." >&2
		brew install "$3" || true
	fi
}
