apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata: {name: all}
spec:
  files: [{path: /etc/app.conf, content: "new\n", onchange: {command: reload-app, reboot: true}}]
  sysctl: {param: {vm.max_map_count: 262144}}
