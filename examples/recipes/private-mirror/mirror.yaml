# Pull Docker Hub's images through a mirror that has a private CA and wants a password.
# If the mirror fails, containerd goes on to Docker Hub, which is not sent the credentials.
#
# 1. Put your mirror's name in place of mirror.example.com.
# 2. Commit its CA certificate as files/mirror-ca.crt, from the root of the repository.
# 3. Give the cluster the credentials, which stay out of Git:
#      kubectl -n nodeseal-system create secret generic mirror-auth \
#        --from-literal=username=nodes --from-file=password=./password
#
# Every pod on these nodes can then run any image that this account can pull.
# Every node gets the password. To keep it to some, select them by a label that no kubelet can set:
#   selector: node-restriction.kubernetes.io/pool=private
apiVersion: nodeseal.io/v1alpha1
kind: ContainerdConfig
metadata:
  name: private-mirror
spec:
  registry:
    configs:
      docker.io:
        mirrors:
          - host: mirror.example.com
            capabilities: [pull, resolve]
            tls: {caFile: /etc/containerd/mirror-ca.crt}
            auth:
              secretRef: {name: mirror-auth}
---
# The CA is trusted for this mirror alone. For the whole host, use "certificates".
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: private-mirror
spec:
  files:
    - path: /etc/containerd/mirror-ca.crt
      from: {file: files/mirror-ca.crt}
