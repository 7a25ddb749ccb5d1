#!/usr/bin/env bash
# Runs the demo, outside the checkout, from the archive in dist/ and from "go install" in a clone of HEAD.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

(cd dist && sha256sum --check --quiet checksums.txt)
mkdir "$work/archive"
tar -xzf dist/nodeseal_*_"$(go env GOOS)_$(go env GOARCH)".tar.gz -C "$work/archive"
git clone -q "file://$checkout" "$work/clone"
(cd "$work/clone" && GOBIN=$work/installed go install ./cmd/nodeseal)
rm -rf "$work/clone"

cd "$work"
for program in archive/nodeseal installed/nodeseal; do
  "$program" version
  "$program" demo
done
