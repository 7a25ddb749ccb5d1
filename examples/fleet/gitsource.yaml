# Apply this to the cluster with kubectl. It is no part of an overlay: a commit cannot choose who signs it.
apiVersion: nodeseal.io/v1alpha1
kind: GitSource
metadata:
  name: fleet
spec:
  url: https://git.example.com/platform/nodes.git
  ref:
    branch: main
  path: clusters/prod
  interval: 30s
  # kubectl -n nodeseal-system create secret generic git-auth --from-literal=username=git --from-file=password=token.txt
  secretRef:
    name: git-auth
  verify:
    # kubectl -n nodeseal-system create secret generic signers --from-file=alice.asc --from-file=bob.sshpub
    secretRef:
      name: signers
