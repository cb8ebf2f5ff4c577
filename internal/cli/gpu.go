package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/internal/tenants/metrics"
	"github.com/gorun/gorun/internal/tenants/top"
	"github.com/gorun/gorun/units"
)

// minRefresh is about how often tenants write their figures.
const minRefresh = 50 * time.Millisecond

func (in *invocation) gpuCommand() *cli.Command {
	return &cli.Command{
		Name:  "gpu",
		Usage: "see this machine's GPU tenants, and change their limits",
		Subcommands: []*cli.Command{
			{
				Name:      "top",
				Usage:     "show what each tenant of each GPU uses and is allowed",
				UsageText: "gorun gpu top [flags]",
				Flags: []cli.Flag{
					toggle(outputFlags, "json", "print the tenants once, as JSON"),
					toggle(outputFlags, "once", "print a plain table once, even on a terminal"),
					text(outputFlags, "interval", "1s", "refresh the live view every `DURATION`"),
				},
				Action: in.gpuTop,
			},
			{
				Name:      "limit",
				Usage:     "change a running job's memory cap, share or priority",
				UsageText: "gorun gpu limit NAME|ID|POD [flags]",
				Flags: []cli.Flag{
					text(gpuSharingFlags, "gpu-memory", "", "the new cap: a `SIZE` such as 4g or 50%"),
					text(gpuSharingFlags, "gpu-compute", "", "the new share, in `PERCENT`; 100 removes the limit"),
					text(gpuSharingFlags, "gpu-priority", "", "the new `PRIORITY`: high, normal or low"),
					toggle(outputFlags, "json", "print the job's tenants afterwards, as JSON"),
				},
				Action: in.gpuLimit,
			},
			{
				Name:      "metrics",
				Usage:     "print the tenants' figures for Prometheus, or serve them",
				UsageText: "gorun gpu metrics [--listen ADDRESS]",
				Flags: []cli.Flag{
					text(outputFlags, "listen", "", "serve at `ADDRESS`, which is HOST:PORT, or a port on loopback"),
				},
				Action: in.gpuMetrics,
			},
		},
	}
}

func (in *invocation) gpuTop(c *cli.Context) error {
	if len(wordsOf(c)) > 0 {
		return failure.Usagef("gpu top takes no argument")
	}

	interval, err := read(c, "interval", units.ParseSpan)
	if err != nil {
		return err
	}

	reader := tenants.ThisNode()

	if in.canShowLiveView() && !c.Bool("json") && !c.Bool("once") {
		err := top.Live(c.Context, reader.Read, max(interval, minRefresh))
		if !errors.Is(err, top.ErrNoTerminal) {
			return err
		}

		in.say("%v", err)
	}

	snapshot := reader.Read()
	defer in.warn(snapshot.Warnings)

	if c.Bool("json") {
		return in.printJSON(snapshot)
	}

	return top.WriteTable(in.stdout, snapshot)
}

func (in *invocation) canShowLiveView() bool {
	stdout, isFile := in.files.Stdout.(*os.File)

	return isFile && term.IsTerminal(int(stdout.Fd())) && cmp.Or(os.Getenv("TERM"), "dumb") != "dumb"
}

func (in *invocation) gpuLimit(c *cli.Context) error {
	name, err := soleWord(c)
	if err != nil {
		return err
	}

	change, err := readChange(c)
	if err != nil {
		return err
	}

	changed, err := tenants.ThisNode().Limit(c.Context, name, change)
	if err != nil {
		return err
	}

	defer in.warn(changed.Warnings)

	if c.Bool("json") {
		return in.printJSON(changed)
	}

	return top.WriteLimits(in.stdout, changed)
}

func readChange(c *cli.Context) (change tenants.Change, err error) {
	if firstSet(c, "gpu-memory", "gpu-compute", "gpu-priority") == "" {
		return change, failure.Usagef("nothing to change; give --gpu-memory, --gpu-compute or --gpu-priority")
	}

	var memory interpose.Memory

	readInto(c, "gpu-memory", interpose.ParseMemory, &memory, &err)
	readInto(c, "gpu-compute", interpose.ParseCompute, &change.ComputePercent, &err)
	readInto(c, "gpu-priority", interpose.ParsePriority, &change.Priority, &err)

	if c.IsSet("gpu-memory") {
		change.MemoryOn = func(gpuBytes int64) int64 { return memory.On(gpuBytes).MemoryBytes }
	}

	return change, err
}

func (in *invocation) gpuMetrics(c *cli.Context) error {
	if len(wordsOf(c)) > 0 {
		return failure.Usagef("gpu metrics takes no argument; to serve them, give --listen ADDRESS")
	}

	address, err := read(c, "listen", metrics.ParseAddress)
	if err != nil {
		return err
	}

	reader := tenants.ThisNode()

	if address == "" {
		snapshot := reader.Read()
		in.warn(snapshot.Warnings)

		return metrics.Write(in.stdout, snapshot)
	}

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w; choose another address", err)
	}

	in.say("serving http://%s%s", listener.Addr(), metrics.Path)
	in.warn(reader.Read().Warnings)

	return metrics.Serve(c.Context, listener, reader.Read)
}
