#!/usr/bin/env bash
# Builds a release into dist/. Usage: dist.sh VERSION IMAGE PLATFORM...
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 image=$2
shift 2

rm -rf dist
mkdir dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp README.md "$work"

for platform; do
  os=${platform%/*} arch=${platform#*/}
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$work/nodeseal" ./cmd/nodeseal
  tar -czf "dist/nodeseal_${version}_${os}_$arch.tar.gz" -C "$work" --owner=0 --group=0 nodeseal README.md
  if [ "$os" = linux ]; then
    go run ./hack/image --binary "$work/nodeseal" --tag "$image" -o "dist/nodeseal-image_${version}_$arch.tar"
  fi
done
go run ./hack/manifests "$image" >dist/install.yaml

(cd dist && sha256sum -- * >"$work/checksums.txt")
mv "$work/checksums.txt" dist/
ls -1sh dist
