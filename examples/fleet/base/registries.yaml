apiVersion: nodeseal.io/v1alpha1
kind: ContainerdConfig
metadata:
  name: registries
spec:
  registry:
    configs:
      # Try the mirror first, then Docker Hub itself.
      docker.io:
        mirrors:
          - host: mirror.example.com
            capabilities: [pull, resolve]
      # A registry on the local network that has no TLS.
      10.10.8.7:80:
        plainHTTP: true
