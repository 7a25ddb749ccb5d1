apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata: {name: all}
spec:
  files:
    - {path: /etc/app.conf, content: "new\n", onchange: {command: reload-app, reboot: true}}
    - {path: /etc/resolv.conf, content: "nameserver 192.0.2.1\n"}
  sysctl: {param: {vm.max_map_count: 262144}}
