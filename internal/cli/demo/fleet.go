package demo

import (
	"fmt"
	"os"
	"time"

	"github.com/nodeseal/nodeseal/examples"
)

const (
	// overlay is the demo's own cluster, beside those of the example fleet.
	overlay = "clusters/demo"
	// changeFile is the one file that the scenes' commits edit.
	changeFile = overlay + "/change.yaml"

	soak          = time.Second
	firstMaxPods  = 110
	raisedMaxPods = 150
)

const kustomization = `apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - rollout.yaml
  - change.yaml
components:
  - ../../components/gpu
patches:
  # A real cluster soaks for minutes.
  - target: {kind: ApplyGroup}
    patch: |
      - {op: add, path: /spec/soak, value: %s}
`

const rollout = `apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: control-plane
spec:
  maxUnavailable: 1
---
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: workers
spec:
  maxUnavailable: 50%
`

const maxPodsTemplate = `apiVersion: nodeseal.io/v1alpha1
kind: KubeletConfig
metadata:
  name: max-pods
spec:
  kubeletConfig:
    maxPods: %d
`

const noticeTemplate = `---
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: notice
spec:
  files:
    - path: %s
      content: |
        Authorized use only.
`

// writeFleet writes the example fleet and the demo's overlay.
func writeFleet(dir string) error {
	if err := os.CopyFS(dir, examples.Fleet); err != nil {
		return err
	}
	files := change(firstMaxPods, "")
	files[overlay+"/kustomization.yaml"] = fmt.Sprintf(kustomization, soak)
	files[overlay+"/rollout.yaml"] = rollout
	return writeFiles(dir, files)
}

// change returns a changeFile that sets maxPods and, if noticePath is not empty, writes a file there.
func change(maxPods int, noticePath string) map[string]string {
	text := fmt.Sprintf(maxPodsTemplate, maxPods)
	if noticePath != "" {
		text += fmt.Sprintf(noticeTemplate, noticePath)
	}
	return map[string]string{changeFile: text}
}
