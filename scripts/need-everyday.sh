#!/bin/sh
# Prints the folder of the services that make everyday runs. If they are missing, it installs
# them with micromamba, mamba or conda, and fails if it cannot. The tests start their own servers.
set -eu
cd "$(dirname "$0")/.."

packages="gitea=1.25.5 git etcd=3.4.16 meilisearch=1.5.1 supervisor=4.3.0 boto3=1.43 moto=5.1 flask flask-cors"
prefix=$PWD/bin/everyday

installed() { [ "$(cat "$prefix/.installed" 2>/dev/null)" = "$packages" ]; }

for installer in micromamba mamba conda; do
	if ! installed && command -v "$installer" >/dev/null 2>&1; then
		echo "The tests need $packages: trying $installer." >&2
		rm -rf "$prefix"
		# shellcheck disable=SC2086 # one argument for each package
		if "$installer" create -y -q -p "$prefix" -c conda-forge $packages >&2; then
			echo "$packages" >"$prefix/.installed"
		fi
	fi
done

if ! installed; then
	echo "The tests need $packages from conda-forge, and they could not be installed." >&2
	echo "Install micromamba, and run make everyday again." >&2
	exit 1
fi
echo "$prefix/bin"
