apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: sysctl
spec:
  sysctl:
    param:
      # Log shippers and development tools watch many files.
      fs.inotify.max_user_instances: 8192
      fs.inotify.max_user_watches: 524288
      # Elasticsearch and OpenSearch refuse to start with less.
      vm.max_map_count: 262144
