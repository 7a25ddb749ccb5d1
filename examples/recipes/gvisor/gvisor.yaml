# gVisor as the runtime handler "runsc", on amd64 nodes with the label sandbox=gvisor, cgroup v2 and
# the systemd cgroup driver. Pods choose it through a RuntimeClass, which you apply with kubectl:
#
#   apiVersion: node.k8s.io/v1
#   kind: RuntimeClass
#   metadata: {name: gvisor}
#   handler: runsc
#   scheduling: {nodeSelector: {sandbox: gvisor, kubernetes.io/arch: amd64}}
#
# The sha256 is what you sign for, so take it from the download yourself, here and for each upgrade:
#
#   curl -fO "$URL" -O "$URL.sha512" && sha512sum -c gvisor.tar.bz2.sha512 && sha256sum gvisor.tar.bz2
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: gvisor
spec:
  selector: sandbox=gvisor,kubernetes.io/arch=amd64
  packages:
    - {name: bzip2, onremove: keep}
    - {name: tar, onremove: keep}
  files:
    - path: /opt/gvisor.tar.bz2
      from:
        url: https://storage.googleapis.com/gvisor/releases/release/20260914.0/x86_64/gvisor.tar.bz2
        sha256: 94a1b9716797efcb0b348fc3283ddaa1ee5c7898b61eeccb08ee9ac7dc903c15
      onchange:
        drain: true # a sandbox that runs must not meet another version of runsc
        # It also runs after a rollback or a removal, with the old archive or with none.
        command: |
          set -e
          cd /usr/local/bin
          rm -rf runsc containerd-shim-runsc-v1 gvisor-bin
          if [ -e /opt/gvisor.tar.bz2 ]; then tar --no-same-owner -xjf /opt/gvisor.tar.bz2; fi
    - path: /etc/containerd/runsc.toml
      content: |
        [runsc_config]
        systemd-cgroup = "true"
  checks:
    - {name: runsc, command: /usr/local/bin/runsc --version}
---
apiVersion: nodeseal.io/v1alpha1
kind: ContainerdConfig
metadata:
  name: gvisor
spec:
  selector: sandbox=gvisor,kubernetes.io/arch=amd64
  main:
    runtimes:
      runsc:
        type: io.containerd.runsc.v1
        options:
          TypeUrl: io.containerd.runsc.v1.options
          ConfigPath: /etc/containerd/runsc.toml
