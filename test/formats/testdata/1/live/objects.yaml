apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata: {name: all}
spec:
  files:
    - {path: /etc/app.conf, content: "new\n", onchange: {command: reload-app}}
    - {path: /etc/token, from: {secret: {name: node, key: token}}}
  sysctl: {param: {vm.max_map_count: 262144}}
  sysfs: {param: {kernel/mm/ksm/run: "1"}}
  packages: [{name: tool, version: "2.0"}]
  users: [{username: alice, shell: /bin/bash}]
---
apiVersion: nodeseal.io/v1alpha1
kind: KubeletConfig
metadata: {name: all}
spec:
  files: [{path: /etc/kubernetes/cores, content: "${EXPR|nproc|END}\n"}]
  commands: [{command: sh, args: [-c, once]}]
