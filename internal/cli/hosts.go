package cli

// This file reads the flags of a job on listed hosts. It also holds the other end: the gorun that is started on each
// host, which reads the same command line again.

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/cluster/remote"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/units"
)

const hostsCategory = "Starting other hosts"

func hostFlags() []cli.Flag {
	return []cli.Flag{
		text(hostsCategory, "hostfile", "", "start the job, over ssh, on the hosts in `FILE`", "machinefile", "f"),
		repeated(hostsCategory, "host", "start it on `HOST[:SLOTS],...`", "H", "hosts"),
		text(hostsCategory, "rsh", "", "reach a host with `COMMAND`, in place of ssh"),
		text(hostsCategory, "rsh-args", "", "give ssh, or that command, the options `ARGS` too"),
		toggle(hostsCategory, "oversubscribe", "let -n exceed the hosts' slots"),
	}
}

// startsHosts reports whether this gorun is to start others, and no rank of its own.
func (in *invocation) startsHosts(c *cli.Context) bool {
	return in.assigned == nil && (c.IsSet("hostfile") || c.IsSet("host"))
}

// runOnHosts runs the command line on the listed hosts. parts is empty for a workload. runHere runs the command
// line in this process, as the node that in.assigned describes.
func (in *invocation) runOnHosts(c *cli.Context, parts []commandPart, runHere func() error) error {
	// The host file may be a pipe that never ends.
	if err := in.readTimeout(c, parts); err != nil {
		return err
	}

	request, err := in.readHostsJob(c, parts)
	if err != nil {
		return err
	}

	if assigned, isLocal := request.Local(); isLocal {
		in.assigned = assigned

		return runHere()
	}

	if c.Bool("dry-run") {
		return in.showOnHosts(request, runHere)
	}

	return job.WaitForRanks(func() error { return remote.Run(c.Context, request) })
}

func (in *invocation) readTimeout(c *cli.Context, parts []commandPart) error {
	timeout, err := read(c, "timeout", units.ParseSpan)
	if err != nil {
		return err
	}

	in.endAfter(timeout)

	if len(parts) == 0 {
		return nil
	}

	return in.readMpiexecTimeout(c, new(job.Launch))
}

func (in *invocation) readHostsJob(c *cli.Context, parts []commandPart) (request remote.Job, err error) {
	if flag := in.lastGiven("node-rank", "rdzv-endpoint", "standalone", "token-file"); flag != "" {
		return request, failure.Usagef(
			"--%s is for nodes that you start yourself; with listed hosts gorun arranges that, so leave it out", flag)
	}

	request = remote.Job{
		Args:            in.args,
		Exports:         exportedNames(c, parts),
		RankDir:         c.String("wdir"),
		RemoteShell:     remote.Shell{Command: c.String("rsh"), Args: c.String("rsh-args")},
		MasterAddr:      c.String("master-addr"),
		Files:           in.files,
		InputRank:       remote.NoRank,
		Messages:        in.console,
		MessagesAreJSON: in.logJSON,
		Say:             func(text string) { in.say("%s", text) },
		Warn:            func(text string) { in.log.Warn(text) },
	}

	if len(parts) > 0 {
		request.InputRank, err = readInputRank(c)
	}

	readInto(c, "master-port", units.IntBetween(0, cluster.MaxPort), &request.MasterPort, &err)
	readInto(c, "rank-order", cluster.ParseRankOrder, &request.ByTopology, &err)

	if err != nil {
		return request, err
	}

	request.AnswerTimeout, err = cluster.ReadTimeout(c.String("rdzv-conf"))
	if err != nil {
		return request, err
	}

	request.Hosts, err = in.readShares(c, parts)

	return request, err
}

func readInputRank(c *cli.Context) (int, error) {
	stdin, err := read(c, "stdin", job.ParseStdin)

	switch {
	case stdin.None:
		return remote.NoRank, err
	case stdin.All:
		return remote.EveryRank, err
	case stdin.Rank != nil:
		return *stdin.Rank, err
	default:
		return remote.DefaultRank, err
	}
}

// readShares returns the hosts that get ranks, and how many each gets.
func (in *invocation) readShares(c *cli.Context, parts []commandPart) ([]cluster.Share, error) {
	hosts, err := in.readHosts(c)
	if err != nil {
		return nil, err
	}

	demand := cluster.Demand{Hosts: c.String("nnodes"), Oversubscribe: c.Bool("oversubscribe")}

	demand.Total, err = readTotal(c, parts)
	if err != nil {
		return nil, err
	}

	if flag := in.lastGiven("nproc", "ppn"); flag != "" {
		demand.PerHost = c.String(flag)
	} else if c.IsSet("nproc") {
		demand.PerHost = c.String("nproc") // from its PET_* variable
	}

	return cluster.Distribute(hosts, demand)
}

func (in *invocation) readHosts(c *cli.Context) ([]cluster.Host, error) {
	if c.IsSet("host") && c.IsSet("hostfile") {
		return nil, failure.Usagef("-H and --hostfile both list the job's hosts; give one")
	}

	if c.IsSet("host") {
		return cluster.ParseHostList(readList(c.StringSlice("host")))
	}

	return untilInterrupted(c, func() ([]cluster.Host, error) {
		hosts, warnings, err := cluster.ReadHostfile(c.String("hostfile"))
		in.warn(warnings)

		return hosts, err
	})
}

// exportedNames returns the values of -x that take their variable from gorun's environment.
func exportedNames(c *cli.Context, parts []commandPart) []string {
	exports := c.StringSlice("export")
	for _, part := range parts {
		exports = append(exports, part.exports...)
	}

	var names []string

	for _, export := range exports {
		if !strings.Contains(export, "=") {
			names = append(names, export)
		}
	}

	return names
}

// showOnHosts prints how each host would be reached, and its ranks' commands as this machine would plan them.
func (in *invocation) showOnHosts(request remote.Job, showHere func() error) error {
	previews, err := request.Preview()
	if err != nil {
		return err
	}

	for _, preview := range previews {
		if _, err := fmt.Fprintf(in.stdout, "# %s: %s\n", preview.Host, preview.Command); err != nil {
			return err
		}

		in.assigned = &preview.Assignment

		if err := showHere(); err != nil {
			return err
		}
	}

	return nil
}

// serveAgent runs one host's part of a job for the gorun that started this one.
func serveAgent(from, to *os.File) {
	ctx := job.WithInterrupts(context.Background())

	remote.Serve(ctx, from, to, func(node *remote.Node) error {
		in := newInvocation(node.Files, node.Messages)
		in.assigned = &node.Assignment

		return in.execute(ctx, node.Args)
	})
}
