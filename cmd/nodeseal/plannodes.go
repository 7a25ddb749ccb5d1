package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/plan"
)

// nodeSources are the flags that tell a plan each overlay's nodes.
type nodeSources struct {
	cmd      *cobra.Command
	cluster  *clusterFlags
	files    []string
	warnings []plan.Warning
}

func addNodeSources(cmd *cobra.Command) *nodeSources {
	s := &nodeSources{cmd: cmd, cluster: addClusterFlags(cmd)}
	cmd.Flags().Lookup("kubeconfig").Usage = "take nodes from this kubeconfig's cluster, for the overlay that it syncs (default: $KUBECONFIG)"
	cmd.Flags().StringArrayVar(&s.files, "nodes", nil,
		"the output of \"kubectl get nodes -o json\" or yaml: a `FILE` for all overlays, NAME=FILE for one, or a folder of NAME.json")
	return s
}

// of gives an overlay the nodes named for it, else those for all, else those of the cluster.
func (s *nodeSources) of(overlays []string) (map[string]plan.Nodes, error) {
	files, common, err := s.assign(overlays)
	if err != nil {
		return nil, err
	}
	nodes, read := map[string]plan.Nodes{}, map[string]plan.Nodes{}
	for _, overlay := range overlays {
		file, ok := files[overlay]
		if !ok {
			file = common
		}
		if _, done := read[file]; !done && file != "" {
			if read[file], err = s.read(file); err != nil {
				return nil, usagef("--nodes %s: %w", file, err)
			}
		}
		nodes[overlay] = read[file]
	}
	asked := *s.cluster != clusterFlags{}
	if !asked && (len(s.files) > 0 || os.Getenv("KUBECONFIG") == "") {
		return nodes, nil
	}
	if err := s.addCluster(nodes, overlays, asked); err != nil && asked {
		return nil, err
	} else if err != nil {
		s.warnings = append(s.warnings, plan.Warning{Text: "the cluster of $KUBECONFIG gave no nodes: " + err.Error()})
	}
	return nodes, nil
}

// assign returns the file of each overlay that has its own, and the one for the rest.
func (s *nodeSources) assign(overlays []string) (files map[string]string, common string, err error) {
	files = map[string]string{}
	for _, arg := range s.files {
		info, missing := os.Stat(arg)
		switch name, file, named := strings.Cut(arg, "="); {
		case named && missing != nil:
			matches := overlaysNamed(overlays, path.Clean(name))
			if len(matches) != 1 {
				return nil, "", usagef("--nodes %s: %s must name one of the overlays %q", arg, name, overlays)
			}
			files[matches[0]] = file
		case missing == nil && info.IsDir():
			if !assignFolder(files, overlays, arg) {
				return nil, "", usagef("--nodes %s: no file in it is named after one of the overlays %q", arg, overlays)
			}
		case common != "":
			return nil, "", usagef("--nodes %s and %s are both for all overlays; write NAME=FILE", common, arg)
		default:
			common = arg
		}
	}
	return files, common, nil
}

// overlaysNamed returns the overlay with that path, or else those whose paths end in it.
func overlaysNamed(overlays []string, name string) []string {
	if slices.Contains(overlays, name) {
		return []string{name}
	}
	return slices.DeleteFunc(slices.Clone(overlays), func(overlay string) bool { return !strings.HasSuffix(overlay, "/"+name) })
}

// assignFolder finds prod.json, or eu/prod.json where two overlays end in prod.
func assignFolder(files map[string]string, overlays []string, dir string) (found bool) {
	for _, overlay := range overlays {
		for name := overlay; name != "" && files[overlay] == ""; _, name, _ = strings.Cut(name, "/") {
			for _, ext := range []string{".json", ".yaml", ".yml"} {
				file := filepath.Join(dir, filepath.FromSlash(name)+ext)
				if _, err := os.Stat(file); err == nil && len(overlaysNamed(overlays, name)) == 1 {
					files[overlay], found = file, true
				}
			}
		}
	}
	return found
}

func (s *nodeSources) read(file string) (nodes plan.Nodes, err error) {
	var data []byte
	if nodes.From = file; file == "-" {
		nodes.From = "standard input"
		data, err = io.ReadAll(s.cmd.InOrStdin())
	} else {
		data, err = os.ReadFile(file)
	}
	if err == nil {
		nodes.List, err = plan.ReadNodes(data)
	}
	return nodes, err
}

// addCluster gives the cluster's nodes to the overlays that its GitSources name. If they name none,
// a cluster that was asked for by a flag is taken for that of every overlay.
func (s *nodeSources) addCluster(nodes map[string]plan.Nodes, overlays []string, asked bool) error {
	timeout := 5 * time.Second
	if asked {
		timeout = time.Minute
	}
	cluster, err := s.cluster.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.cmd.Context(), timeout)
	defer cancel()
	list := metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := cluster.List(ctx, &list); err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	live := plan.Nodes{From: "the cluster"}
	for _, n := range list.Items {
		live.List = append(live.List, plan.Node{Name: n.Name, Labels: n.Labels})
	}
	live.NoTrialBoot = withoutTrialBoot(ctx, cluster)
	var sources v1alpha1.GitSourceList
	_ = cluster.List(ctx, &sources) // Nodeseal may not be installed yet
	synced := slices.DeleteFunc(slices.Clone(overlays), func(overlay string) bool {
		return !slices.ContainsFunc(sources.Items, func(s v1alpha1.GitSource) bool { return path.Join(".", string(s.Spec.Path)) == overlay })
	})
	if len(synced) == 0 && asked {
		synced = overlays
	}
	if len(synced) > 0 {
		if live.Backlog, err = readBacklog(ctx, cluster); err != nil {
			s.warnings = append(s.warnings, plan.Warning{Text: "pauses and closed windows in the cluster are not known: " + err.Error()})
		}
	}
	for _, overlay := range synced {
		if nodes[overlay].From == "" {
			nodes[overlay] = live
		}
		own := nodes[overlay]
		own.Rollback = rollbackOf(sources.Items, overlay)
		nodes[overlay] = own
	}
	return nil
}

// rollbackOf returns the rollback that is in force for an overlay, or nil.
func rollbackOf(sources []v1alpha1.GitSource, overlay string) *v1alpha1.Rollback {
	for _, src := range sources {
		if path.Join(".", string(src.Spec.Path)) == overlay {
			return src.ActiveRollback()
		}
	}
	return nil
}
