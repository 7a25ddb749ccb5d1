//go:build linux

// Lab starts a three-node cluster that runs this checkout's Nodeseal, and removes it on Ctrl-C.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nodeseal/nodeseal/test/lab/internal/cluster"
)

const instructions = `
The lab is up. In another shell, as root:

  lab=%[1]s
  alias kubectl="$lab/scripts/in-hub.sh $lab/programs/usr/bin/kubectl"

Look at the cluster:   kubectl get nodes,gits,ag,nc
Enter a node:          $lab/scripts/on-node.sh n2
Change the nodes:      cd $lab/%[2]s    # add a YAML file; commits here are signed
                       git pull && git add . && git commit -m 'Try something' && git push
Run scenarios here:    NODESEAL_LAB=%[3]s go test -tags lab -count=1 -v ./test/lab -run NAME

Ctrl-C removes the lab.
`

func main() {
	name := flag.String("name", "lab", "the lab's name; labs with different names can run at once")
	bare := flag.Bool("bare", false, "do not install Nodeseal")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*name, *bare); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(name string, bare bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	start := time.Now()
	logf := func(format string, args ...any) {
		fmt.Fprintf(os.Stderr, "%4.0fs  %s\n", time.Since(start).Seconds(), fmt.Sprintf(format, args...))
	}
	c, err := cluster.Start(ctx, name, logf)
	if err != nil {
		return err
	}
	if !bare {
		logf("building Nodeseal")
		if err = c.Build(ctx, "lab"); err == nil {
			err = c.Deploy(ctx)
		}
	}
	if err == nil {
		fmt.Printf(instructions, c.Path(), cluster.FleetClone, name)
		<-ctx.Done()
	}
	logf("removing the lab")
	return errors.Join(err, c.Close())
}
