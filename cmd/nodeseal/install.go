package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"

	"github.com/nodeseal/nodeseal/controllers"
	"github.com/nodeseal/nodeseal/internal/cli/install"
	"github.com/nodeseal/nodeseal/internal/text/printable"
	"github.com/nodeseal/nodeseal/render"
)

func init() { commands = append(commands, newInstallCommand) }

type installation struct {
	cmd                        *cobra.Command
	cluster                    *clusterFlags
	flags                      *installFlags
	limits                     *render.Options
	export, skipChecks, noWait bool
}

func newInstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install [DIR]",
		Short: "Put Nodeseal into a cluster, or upgrade it",
		Long: `Install the controller and the agents, and have them follow the overlay DIR of a repository.

In a clone, the URL and the branch are its upstream's, the keys are those in .nodeseal/keys, and
DIR may be left out if there is one overlay, or one named as the kubeconfig's context.

Before anything is written, your rights are checked, and the repository is fetched with the
cluster's credentials, verified and rendered. The commit found becomes the anchor, verify.since.

Run it again to upgrade or to change a setting: whatever you do not name stays as it is.`,
		Example: `  NODESEAL_GIT_PASSWORD=$token nodeseal install clusters/prod --image registry.example.com/nodeseal:v1
  nodeseal install clusters/prod --url git@git.example.com:ops/nodes.git --ssh-key-file deploy-key --keys keys/
  nodeseal install --image registry.example.com/nodeseal:v2
  nodeseal install clusters/prod --export > nodeseal.yaml
  nodeseal install --export-crds | kubectl apply --server-side -f -`,
		Args: cobra.MaximumNArgs(1),
	}
	i := &installation{cmd: cmd, cluster: addClusterFlags(cmd), flags: addInstallFlags(cmd), limits: addRenderFlags(cmd)}
	cmd.Flags().BoolVar(&i.export, "export", false, "print the manifests, less credentials, and ask no cluster")
	crds := cmd.Flags().Bool("export-crds", false, "print only the CRDs, which a new cluster needs before the output of --export")
	cmd.Flags().BoolVar(&i.skipChecks, "skip-checks", false, "do not fetch from here; without --since, all history must then be signed")
	cmd.Flags().BoolVar(&i.noWait, "no-wait", false, "do not wait for the controller to start and sync")
	limit := addTimeoutFlag(cmd, 10*time.Minute, "(default 10m)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *crds {
			return install.ExportCRDs(cmd.OutOrStdout())
		}
		ctx, cancel := within(cmd.Context(), *limit)
		defer cancel()
		wishes, err := i.flags.wishes(ctx, args)
		if err != nil {
			return usageError{err}
		}
		if i.export {
			return i.print(ctx, wishes)
		}
		return i.run(ctx, wishes)
	}
	return cmd
}

// openCluster returns the cluster to install in or to leave, once it is known that the user may.
func openCluster(ctx context.Context, cmd *cobra.Command, flags *clusterFlags, verbs ...string) (install.Cluster, error) {
	c, err := flags.client()
	if err != nil {
		return install.Cluster{}, err
	}
	cfg, err := flags.config("nodeseal")
	if err != nil {
		return install.Cluster{}, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return install.Cluster{}, err
	}
	report := &progress{w: cmd.ErrOrStderr()}
	cluster := install.Cluster{Client: c, Discovery: kinds, Tell: report.tell, Say: func(line string) {
		report.clear()
		out := cmd.OutOrStdout()
		if strings.HasPrefix(line, "warning: ") {
			out = cmd.ErrOrStderr()
		}
		fmt.Fprintln(out, printable.Line(line))
	}}
	return cluster, cluster.CheckRights(ctx, verbs...)
}

// decide completes the wishes from the clone, and checks them against the repository.
func (i *installation) decide(ctx context.Context, wishes install.Wishes, present install.Present, say func(string)) (*install.Setup, error) {
	if present.Source == nil {
		keys, err := wishes.Discover(ctx, i.cluster.contextName())
		if err == nil && keys != "" {
			wishes.Keys, err = readKeys(keys)
		}
		if err != nil {
			return nil, usageError{err}
		}
	}
	setup, err := install.Decide(wishes, present)
	switch {
	case err != nil:
		return nil, usageError{err}
	case setup.Source == nil && i.export && wishes.Path == "":
		return setup, nil
	case setup.Source == nil:
		return nil, usagef("run this in a clone of the fleet repository, or pass --url and --keys; 'nodeseal init' starts one")
	}
	if folder := setup.Source.Spec.Verify.KeysPath; folder != "" && i.flags.keys != "" {
		say(fmt.Sprintf("warning: once the repository has %s, that says who may sign, and of --keys only *.revoked counts", folder))
	}
	if err := setup.CompleteSSH(ctx); err != nil {
		return nil, usageError{err}
	}
	if setup.Source.Spec.CommitStatus != nil {
		if err := controllers.CheckCommitStatus(setup.Source); err != nil {
			return nil, usagef("%w (see --forge)", err)
		}
	}
	if i.skipChecks {
		return setup, nil
	}
	err = setup.Check(ctx, *i.limits, say)
	if err != nil && setup.OnlyUpgrades() && ctx.Err() == nil {
		// Neither a Git server that is down nor a bad commit may stand in the way of an upgrade.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		say("warning: " + cause)
		return setup, nil
	}
	return setup, err
}

func (i *installation) print(ctx context.Context, wishes install.Wishes) error {
	say := func(line string) { fmt.Fprintln(i.cmd.ErrOrStderr(), printable.Line(line)) }
	setup, err := i.decide(ctx, wishes, install.Present{}, say)
	if err != nil {
		return err
	}
	leftOut, err := setup.Export(i.cmd.OutOrStdout())
	for _, name := range slices.Sorted(maps.Keys(leftOut)) {
		say(fmt.Sprintf("credentials are not printed: make the Secret %s in %s, with %s", name, install.Namespace, strings.Join(leftOut[name], ", ")))
	}
	if setup.Source == nil {
		say("there is no GitSource in this, since no clone or --url names a repository")
	} else {
		say("a new cluster must know the kinds before it takes this, so first run:")
		say("  nodeseal install --export-crds | kubectl apply --server-side -f -")
		say("  kubectl wait --for=condition=Established crd/gitsources.nodeseal.io")
	}
	return err
}

func (i *installation) run(ctx context.Context, wishes install.Wishes) error {
	cfg, err := i.cluster.config("nodeseal")
	if err != nil {
		return err
	}
	if err := install.CheckVersion(cfg); err != nil {
		return err
	}
	cluster, err := openCluster(ctx, i.cmd, i.cluster, "create", "patch")
	if err != nil {
		return err
	}
	present, err := cluster.Read(ctx, wishes.Name)
	if err != nil {
		return err
	}
	setup, err := i.decide(ctx, wishes, present, cluster.Say)
	if err != nil {
		return err
	}
	cluster.Say("installing in " + cfg.Host + ", to follow " + setup.Source.Spec.URL)
	if err := cluster.Apply(ctx, setup); err != nil || i.noWait {
		return err
	}
	if err := cluster.AwaitController(ctx); err != nil {
		return err
	}
	if !setup.OnlyUpgrades() || setup.Source.Status.LastAppliedRevision == "" {
		if err := cluster.AwaitSync(ctx, setup.Source.Name); err != nil {
			return err
		}
	}
	if wishes.WebhookSecret != nil {
		cluster.Say("have the forge post pushes to /hooks/" + setup.Source.Name + " of the Service nodeseal-webhook in " + install.Namespace)
	}
	cluster.Say("Nodeseal is running; 'nodeseal status --watch' follows the nodes")
	return nil
}
