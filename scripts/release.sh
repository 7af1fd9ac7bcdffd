#!/bin/sh
# Builds an archive for each of TARGETS into DIST, and lists them in SHA256SUMS.
# The archives of an earlier release are replaced only after all the new ones are built.
set -eu
cd "$(dirname "$0")/.."

all="linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64"
targets=$(echo "${TARGETS:-$all}" | tr , ' ')
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
dist=${DIST:-dist}

fail() {
	echo "release: $*" >&2
	exit 1
}

case $version in
*[!A-Za-z0-9.+_-]*) fail "VERSION may hold only letters, digits and . + _ -" ;;
esac
chosen=
for target in $targets; do
	case " $all " in
	*" $target "*) chosen=yes ;;
	*) fail "unknown target $target; choose from: $all" ;;
	esac
	case $target in
	windows/*) command -v zip >/dev/null || fail "$target needs the zip program" ;;
	esac
done
[ -n "$chosen" ] || fail "TARGETS names none of: $all"

sha256="shasum -a 256"
if command -v sha256sum >/dev/null; then
	sha256=sha256sum
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT TERM
mkdir "$stage/out"

for target in $targets; do
	os=${target%/*} arch=${target#*/}
	name=toolgw_${version}_${os}_$arch
	echo "building $name"
	mkdir -p "$stage/$name/policies/cases"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch \
		go build -buildvcs=auto -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/" ./cmd/toolgw
	cp README.md "$stage/$name/"
	cp policies/*.yaml policies/*.json "$stage/$name/policies/"
	cp policies/cases/*.yaml "$stage/$name/policies/cases/"
	if [ "$os" = windows ]; then
		(cd "$stage" && zip -qrX "out/$name.zip" "$name")
	else
		COPYFILE_DISABLE=1 tar -czf "$stage/out/$name.tar.gz" --owner=0 --group=0 --numeric-owner -C "$stage" "$name"
	fi
done
(cd "$stage/out" && $sha256 toolgw_* >SHA256SUMS)

mkdir -p "$dist"
rm -f "$dist"/toolgw_*.tar.gz "$dist"/toolgw_*.zip
mv "$stage"/out/* "$dist/"
cat "$dist/SHA256SUMS"
