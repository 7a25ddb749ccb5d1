package render

import (
	"encoding/gob"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/nodeseal/nodeseal/render/internal/document"
	"github.com/nodeseal/nodeseal/render/internal/kinds"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

const (
	// childName as a process's only argument makes it a render process.
	childName = "nodeseal-render"
	// outOfMemory is what the Go runtime says when the kernel refuses it, and the watchdog too.
	outOfMemory = "out of memory"
	// processors is how many a render uses. With cgo, each thread's stack counts against the cap.
	processors = 2
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == childName {
		child()
		os.Exit(0)
	}
}

// must ends the child on a fault that is not the content's.
func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func child() {
	decoder, encoder := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	var j job
	must(decoder.Decode(&j))

	// The process is short-lived, so it trades memory for time until it nears the cap.
	debug.SetGCPercent(200)
	runtime.GOMAXPROCS(min(processors, runtime.GOMAXPROCS(0)))
	debug.SetMemoryLimit(j.Options.MaxMemory / 4 * 3)
	must(confine(j.Options.MaxMemory))
	parent, maxMemory := os.Getppid(), j.Options.MaxMemory
	go func() {
		for range time.Tick(5 * time.Millisecond) {
			must(watch(parent, maxMemory))
		}
	}()

	known, err := kinds.Load()
	must(err)
	var valid *passed
	var parsed *document.Cache
	if j.Remember {
		valid, parsed = new(passed), new(document.Cache)
	}
	for {
		out, err := compile(j, known, valid, parsed, func(req tree.Request) (entry tree.Entry) {
			must(encoder.Encode(message{Request: &req}))
			must(decoder.Decode(&entry))
			return entry
		})
		must(err)
		must(watch(parent, maxMemory))
		must(encoder.Encode(message{Outcome: out}))
		if j = (job{}); decoder.Decode(&j) != nil {
			return
		}
	}
}

// watch returns an error once the parent is gone or the process holds more than maxMemory.
func watch(parent int, maxMemory int64) error {
	if os.Getppid() != parent {
		return fmt.Errorf("process %d is gone", parent)
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	if held := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64()); held > maxMemory {
		return fmt.Errorf("%s at %d bytes", outOfMemory, held)
	}
	return nil
}
