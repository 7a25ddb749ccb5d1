//go:build lab

package lab

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// manyKubeletKeys has the fields that need no drain and no wait for pressure, many of them spelt as the kubelet does not.
const manyKubeletKeys = `kubeletConfig:
  enableServer: true
  staticPodPath: ../../../etc/kubernetes/manifests
  podLogsDir: /var/log/pods
  syncFrequency: 90s
  fileCheckFrequency: 0s
  httpCheckFrequency: 0.5m
  staticPodURL: ""
  staticPodURLHeader: {X-Token: [secret]}
  address: 0.0.0.0
  port: 0
  readOnlyPort: 0
  tlsCertFile: ""
  tlsPrivateKeyFile: ""
  tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]
  tlsMinVersion: VersionTLS12
  rotateCertificates: true
  serverTLSBootstrap: false
  authentication:
    anonymous: {enabled: false}
    webhook: {enabled: true, cacheTTL: 60s}
    x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}
  authorization: {mode: Webhook, webhook: {cacheAuthorizedTTL: 600s, cacheUnauthorizedTTL: "0"}}
  registryPullQPS: 0
  registryBurst: 0
  preloadedImagesVerificationAllowlist: []
  eventRecordQPS: 0
  eventBurst: 0
  enableDebuggingHandlers: true
  enableContentionProfiling: false
  healthzPort: 10249
  healthzBindAddress: ""
  oomScoreAdj: 0
  clusterDomain: ${hostName}.example
  clusterDNS: ["${hostIP}", 10.79.0.10]
  streamingConnectionIdleTimeout: 240m
  nodeStatusUpdateFrequency: 10000ms
  nodeStatusReportFrequency: 0s
  nodeLeaseDurationSeconds: 0
  imageMinimumGCAge: 1h
  imageMaximumGCAge: 48h
  imageGCHighThresholdPercent: 100
  imageGCLowThresholdPercent: 0
  volumeStatsAggPeriod: -1s
  kubeletCgroups: ""
  cpuManagerReconcilePeriod: 15s
  singleProcessOOMKill: true
  runtimeRequestTimeout: 15m
  hairpinMode: hairpin-veth
  maxPods: ${EXPR|expr 100 + 23|END}
  podCIDR: 10.78.0.0/16
  podPidsLimit: -5
  resolvConf: ""
  runOnce: false
  cpuCFSQuota: false
  cpuCFSQuotaPeriod: 0.1s
  nodeStatusMaxImages: -1
  maxOpenFiles: 0
  contentType: application/json
  kubeAPIQPS: 70
  kubeAPIBurst: 0
  serializeImagePulls: false
  maxParallelImagePulls: 4
  evictionPressureTransitionPeriod: 300s
  evictionMaxPodGracePeriod: 30
  evictionMinimumReclaim: {memory.available: 0Mi, nodefs.available: 1024Mi}
  mergeDefaultEvictionSettings: false
  podsPerCore: 0
  enableControllerAttachDetach: false
  protectKernelDefaults: false
  makeIPTablesUtilChains: false
  iptablesMasqueradeBit: 0
  iptablesDropBit: 16
  featureGates: {KubeletCrashLoopBackOffMax: true, KubeletEnsureSecretPulledImages: true, KubeletPSI: false, MemoryQoS: false}
  imagePullCredentialsVerificationPolicy: NeverVerify
  failSwapOn: false
  memorySwap: {swapBehavior: NoSwap}
  containerLogMaxSize: 10240Ki
  containerLogMaxFiles: 2
  containerLogMaxWorkers: 2
  containerLogMonitorInterval: 60s
  configMapAndSecretChangeDetectionStrategy: Cache
  systemReserved: {cpu: "0.1", ephemeral-storage: 1024Mi}
  kubeReserved: {cpu: 0}
  showHiddenMetricsForVersion: "1.33"
  enforceNodeAllocatable: [pods]
  allowedUnsafeSysctls: ["net.core.*"]
  volumePluginDir: plugins
  providerID: ""
  kernelMemcgNotification: false
  logging:
    format: text
    flushFrequency: 3000000000
    verbosity: 1
    vmodule: [{filePattern: nothing, verbosity: 0}]
    options: {text: {infoBufferSize: "0", splitStream: false}, json: {infoBufferSize: 0Ki}}
  enableSystemLogHandler: false
  enableSystemLogQuery: false
  shutdownGracePeriod: 0s
  shutdownGracePeriodCriticalPods: 0s
  crashLoopBackOff: {maxContainerRestartPeriod: 120s}
  enableProfilingHandler: false
  enableDebugFlagsHandler: false
  seccompDefault: false
  memoryThrottlingFactor: 1
  registerWithTaints: [{key: a, value: "", effect: PreferNoSchedule}]
  registerNode: true
  tracing: {endpoint: "127.0.0.1:4317", samplingRatePerMillion: 0}
  localStorageCapacityIsolation: false
  containerRuntimeEndpoint: ""
  imageServiceEndpoint: unix:///run/containerd/containerd.sock
  failCgroupV1: false
extraArgs: {node-labels: "example.com/a=b", node-ip: "${hostIP}"}
kubeletService:
  unit: {description: 100% kubelet, documentation: "https://example.com", after: [network.target], wants: [network.target]}
  service:
    restart: always
    restartSec: 90
    startLimitInterval: 0
    startLimitBurst: 9
    killMode: process
    standardOutput: journal
    standardError: inherit
    syslogIdentifier: kubelet
    workingDirectory: /var/lib/
    user: root
    group: root
    environment: ['NOTE=a "b" 10% ${hostName}', A=1, A=2]
    environmentFile: [-/etc/none]
    execStartPre: [/bin/true]
    customExtra:
      TasksMax: 90%
      LimitNOFILE: "1024:4096"
      LimitCORE: "0"
      TimeoutStartSec: "0"
      TimeoutStopSec: 1 min 5s
      CPUAccounting: "on"`

// manyContainerdKeys go on top of all that the node's containerd prints, whose values they change.
const manyContainerdKeys = `priority: 10
service: {slice: system.slice, restartSec: 1500ms, startLimitInterval: 1min, logging: {logLevelMax: info}}
main:
  runtimes: {other: {type: io.containerd.runc.v2, options: {BinaryName: /usr/sbin/runc, IoUid: 0, NoNewKeyring: true}}}
  rawTOML: |
    disabled_plugins = ["io.containerd.snapshotter.v1.btrfs"]
    debug.level = "info"
    grpc.max_recv_message_size = 0
    timeouts."io.containerd.timeout.shim.load" = "0.1m"
    [plugins."io.containerd.gc.v1.scheduler"]
    pause_threshold = 0.05
    startup_delay = "0.2s"
    [plugins."io.containerd.grpc.v1.cri"]
    stream_idle_timeout = "90m"
    max_container_log_line_size = -1
    max_concurrent_downloads = 7
    enable_unprivileged_ports = true
    tolerate_missing_hugetlb_controller = false
    device_ownership_from_security_context = true
    stats_collect_period = 20
    cni.max_conf_num = 2
    cni.bin_dir = "/usr/lib/cni/"
    containerd.discard_unpacked_layers = true
    containerd.runtimes.other.pod_annotations = ["a.*"]
    registry.headers.X-A = ["b"]
    registry.configs."r.example".auth = {username = "a", password = "secret"}`

// tellsOfAll waits until the node's status has been read back, and lists no setting but those whose spelling differs.
func (n *Node) tellsOfAll() {
	n.lab.t.Helper()
	n.lab.Eventually(func() error {
		if n.NodeConfig().Status.ReadBack == nil {
			return fmt.Errorf("%s has read nothing back", n.Name)
		}
		return nil
	})
	for _, r := range n.NodeConfig().Status.ReadBack.Settings {
		if r.State != v1alpha1.InForce {
			n.lab.t.Errorf("%s says %+v", n.Name, r)
		}
	}
}

// A difference that is only one of spelling would roll a good commit back on every node.
func TestProgramsSpellValuesInTheirOwnWay(t *testing.T) {
	l := Use(t)
	files := nodeScenario(nodeObject("KubeletConfig", onWorkers+manyKubeletKeys),
		nodeObject("ContainerdConfig", onWorkers+manyContainerdKeys))
	for _, n := range l.Workers {
		files[n.Name+".yaml"] = n.dumpAsObject()
	}
	l.takes(l.Commit("Set many keys", files))
	for _, n := range l.Workers {
		n.tellsOfAll()
	}
}

// dumpAsObject returns all of the node's containerd settings, as people paste them into Git.
func (n *Node) dumpAsObject() string {
	const object = "apiVersion: nodeseal.io/v1alpha1\nkind: ContainerdConfig\nmetadata: {name: %s}\n" +
		"spec: {selector: kubernetes.io/hostname=%[1]s, %s}\n"
	// No containerd tells of the first two, and the rest are not for a file of version 2 with a bin_dir.
	const leftOut = "^imports|sched_core|bin_dirs|concurrent_layer_fetch_buffer|use_local_image_pull"
	return fmt.Sprintf(object, n.Name, rawTOML(n.Run("containerd config dump | grep -vE '"+leftOut+"'")))
}

// takes is WaitRolledOut that ends the test as soon as the commit is refused or its rollout halts.
func (l *Lab) takes(commit string) {
	l.t.Helper()
	waitFor(l, SourceName, new(v1alpha1.GitSource), func(s *v1alpha1.GitSource) error {
		state := rig.Describe(s.Status.Conditions)
		if strings.Contains(state, "Halted") || strings.Contains(state, "Stalled=True") {
			l.t.Fatal(state)
		}
		if !strings.HasSuffix(s.Status.LastRolledOutRevision, commit) {
			return errors.New(state)
		}
		return nil
	})
}
