# The kubelet settings of the CIS Kubernetes Benchmark, for nodes that kubeadm set up.
# Each node restarts its kubelet once; pods keep running.
#
# Not set here: a serving certificate from the cluster's CA. serverTLSBootstrap needs something that
# approves the requests, and until that happens "kubectl logs" and "exec" fail.
apiVersion: nodeseal.io/v1alpha1
kind: KubeletConfig
metadata:
  name: cis-kubelet
spec:
  kubeletConfig:
    authentication:
      anonymous: {enabled: false}
      webhook: {enabled: true}
      x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}
    authorization: {mode: Webhook}
    readOnlyPort: 0 # monitoring that scrapes port 10255 must move to 10250 first
    rotateCertificates: true
    makeIPTablesUtilChains: true
    protectKernelDefaults: true # needs the sysctls of host.yaml
    # These two reach pods as they are next created. Try your workloads with them first.
    podPidsLimit: 4096 # threads count too
    seccompDefault: true
    tlsMinVersion: VersionTLS12
    tlsCipherSuites:
      - TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
      - TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
      - TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
      - TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
      - TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305
      - TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305
