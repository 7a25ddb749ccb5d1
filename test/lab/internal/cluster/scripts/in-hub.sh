#!/bin/bash
# in-hub.sh COMMAND... runs one of this machine's programs on the lab's network.
path=$PATH
. "$(dirname "$0")/common.sh"
exec nsenter --net="/proc/$(<"$lab/hub.pid")/ns/net" env -u HTTP_PROXY -u HTTPS_PROXY -u http_proxy -u https_proxy \
  PATH="$path" KUBECONFIG="$lab/kubeconfig" KUBECACHEDIR="$lab/kubectl-cache" "$@"
