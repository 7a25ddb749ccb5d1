apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata: {name: all}
spec:
  files:
    - {path: /etc/motd, content: "<é>\n", mode: "0600", onchange: {restart: [app, kube-apiserver], reload: [other], command: "true", drain: true}}
    - {path: /etc/hostname, mode: "0444"}
    - {path: /etc/old, exist: false}
    - {path: /opt/made/link, type: symlink, target: ../a}
    - {path: /etc/token, from: {secret: {name: node, key: token}}}
    - {path: /etc/pinned, onremove: keep, from: {url: "https://files.example/pinned", sha256: dbdbfc4eea60c31dfdb68830dcf4393aa7e1fb5b64af6377e444c6c42e909203}}
  sysctl: {param: {vm.max_map_count: 262144, net.ipv4.conf.eth0/103.rp_filter: 0}}
  sysfs: {param: {kernel/mm/transparent_hugepage/enabled: madvise}}
  runtimecfg:
    pauseimage: pause:2
    cgroupdriver: systemd
    registries: [{name: quay.example, host: "https://mirror.example", capabilities: [pull, resolve], license: Basic eDp5}]
  systemdunits:
    - {name: app, active: true, enabled: true, content: "[Service]\nExecStart=/bin/app\n", dropins: [{name: nice, content: "[Service]\nNice=1\n"}]}
    - {name: unwanted, masked: true}
  kernelmodules: [{name: br_netfilter, autoload: true}, {name: sctp, blacklist: true}, {name: kvm_intel, options: nested=1}]
  kernelargs: [hugepagesz=1G, hugepages=4, console=ttyS0, nosmt]
  repositories: [{name: corp, url: "https://mirror.example/debian", suites: [stable], components: [main]}]
  packages:
    - {name: tool, version: "2.0", setlock: true, onremove: keep, onchange: {reboot: true}, adhoccmd: {preinstall: a, postinstall: b, preinstallmustsucceed: false}}
    - {name: unwanted, state: absent}
  certificates:
    - {name: fetched, url: "mirror.example:443"}
    - name: corp
      pem: |
        -----BEGIN CERTIFICATE-----
        MIIBOjCB7aADAgECAhRu8DDVrbXQU3fWKNm59cGlEFUD9zAFBgMrZXAwEjEQMA4G
        A1UEAwwHZml4dHVyZTAgFw0yNjEyMjUxNTEzMjNaGA8yMTI2MTIwMTE1MTMyM1ow
        EjEQMA4GA1UEAwwHZml4dHVyZTAqMAUGAytlcAMhAP2Uh66lsLQkbi4fUqBDya1X
        MrT5ZbKBAyXwcNGZZhkRo1MwUTAdBgNVHQ4EFgQUaqgRQkCwrvJ9fcz4h4QIF5Qc
        CnswHwYDVR0jBBgwFoAUaqgRQkCwrvJ9fcz4h4QIF5QcCnswDwYDVR0TAQH/BAUw
        AwEB/zAFBgMrZXADQQA1fRciDRVQx9rUwTDr90RouNQO5M+a0Wll9ochA5jt+MkT
        ndWMSogSvyoDQm8mxAYDa/h8jtjnYypfXt0XJFcE
        -----END CERTIFICATE-----
  users: [{username: backup, uid: 990, group: backup, groups: [adm], shell: /bin/false, home: /var/lib/backup}, {username: old, exist: false}]
  ntp: {servers: [ntp.example], timezone: UTC}
  swap: {enabled: false}
  controlplane:
    apiserver:
      args: [{name: authorization-mode, value: "Node,RBAC,ABAC"}, {name: tls-sni-cert-key, values: [a, b]}, {name: profiling, exist: false}]
      volumes: [{name: policy, hostpath: /etc/kubernetes/policy, readonly: true}]
  kubecerts: {renewbefore: 720h}
  checks: [{name: web, http: "http://127.0.0.1:1/", timeout: 5s}, {name: command, command: "true"}]
---
apiVersion: nodeseal.io/v1alpha1
kind: KubeletConfig
metadata: {name: all}
spec:
  kubeletConfig: {maxPods: 200, cgroupDriver: systemd, clusterDNS: [10.0.0.10], evictionHard: {memory.available: 500Mi}}
  extraArgs: {v: "2"}
  kubeletService: {unit: {after: [app.service]}, service: {restartSec: 5, environment: ["A=100%"]}}
  files: [{path: /etc/kubernetes/providers.yaml, content: "a: b\n", permissions: "0600"}]
  commands: [{command: echo, args: [done], workingDir: /tmp}]
---
apiVersion: nodeseal.io/v1alpha1
kind: ContainerdConfig
metadata: {name: all}
spec:
  script: {content: "true"}
  service: {restart: always, restartSec: 5s}
  main:
    metricsAddress: 127.0.0.1:1338
    runtimes: {gvisor: {type: io.containerd.runsc.v1, options: {TypeUrl: x}}}
    rawTOML: "oom_score = -999\n"
  registry:
    configs:
      docker.io: {host: m.example, tls: {caFile: /ca.pem}, mirrors: [{host: near.example, plainHTTP: true}], auth: {username: a, password: b}}
