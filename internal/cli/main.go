// Package cli is gorun's command line: flags in, text out.
//
// It decides nothing. Each command reads its flags into a request, hands that to the package that
// does the work, and prints the result. No other package parses flags.
//
// One run goes like this. [Main] makes an invocation. dispatch.go finds the first word that is not a
// flag, which is a command, a workload or a program. urfave/cli then parses the flags, and calls the
// action in the file of that name. An error comes back up to [Main], which prints it and returns the
// status that package failure gives it.
//
// To add a command, write a function that returns its [cli.Command], and list it in
// [invocation.commands]. Its help, man page and shell completion follow from that.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/cluster/remote"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

// invocation is one run of the gorun command.
type invocation struct {
	args    []string       // as the user gave them
	flags   []string       // of a workload's or program's run, in their order and under their main names
	files   launcher.Files // gorun's three streams as they are, for a program's ranks
	stdout  io.Writer
	console *console // stderr, safe to share
	log     hclog.Logger
	logJSON bool
	catalog host.Catalog
	node    *job.Node // nil until needNode is called

	// assigned is this node's place, if it is a listed host.
	assigned *cluster.Assignment

	started time.Time
	cancel  context.CancelCauseFunc // ends the command
}

// Main runs gorun with the arguments that follow its name, and returns its exit status.
func Main(args []string, stdin, stdout, stderr *os.File) int {
	if launcher.SuperviseIfAsked() {
		return 0
	}

	if slices.Equal(args, remote.AgentArgs) {
		serveAgent(stdin, stdout)

		return 0
	}

	files := launcher.Files{Stdin: stdin, Stdout: stdout, Stderr: stderr, Standby: launcher.ClaimStandby()}
	in := newInvocation(files, stderr)

	if hidden := findHiddenCommand(args); hidden != nil {
		return exitStatus(in.finish(context.Background(), hidden()))
	}

	ctx := job.WithInterrupts(context.Background())

	return exitStatus(in.execute(ctx, args))
}

func newInvocation(files launcher.Files, messages *os.File) *invocation {
	return &invocation{files: files, stdout: files.Stdout, console: newConsole(messages), started: time.Now()}
}

func exitStatus(err error) int {
	if job.IsClosedPipe(err) {
		return job.ClosedPipeStatus
	}

	return failure.Status(err)
}

// execute runs a command line until it has ended, or is stuck after it was stopped. It returns the error that it has
// reported.
func (in *invocation) execute(ctx context.Context, args []string) error {
	ctx, in.cancel = context.WithCancelCause(ctx)
	in.args = args
	in.stdout = newResultWriter(ctx, in.stdout)

	result := make(chan error, 1)

	go func() { result <- in.finish(ctx, in.run(ctx, args)) }()

	select {
	case err := <-result:
		return err
	case <-job.Overdue(ctx):
		return in.abandon(context.Cause(ctx))
	}
}

// abandon says that a command is stuck, if standard error takes that, and returns the cause of its being stopped.
func (in *invocation) abandon(cause error) error {
	fmt.Fprintf(in.console.writer, "gorun: %v; gave up on a blocked call to a pipe, a file or a driver\n", cause)

	return cause
}

// run carries out a user's command line.
func (in *invocation) run(ctx context.Context, args []string) (err error) {
	in.setLog(hclog.Warn, false)

	in.catalog, err = newCatalog()
	if err != nil {
		return err
	}

	defer in.files.Standby.Close()
	defer in.closeNode()

	return in.dispatch(ctx, args)
}

// finish prints the error, if there is one, and returns it.
func (in *invocation) finish(ctx context.Context, err error) error {
	defer in.console.writer.flush(ctx, err)

	in.console.hideProgress()

	switch {
	case err == nil:
	case in.assigned.IsAgents(): // the user's gorun prints it, once for all hosts
	case job.IsClosedPipe(err): // gorun ends in silence, like any program in a pipeline
	case in.logJSON:
		in.log.Error(err.Error(), "exit_status", failure.Status(err))
	default:
		fmt.Fprintf(in.console, "gorun: %v\n", err)
	}

	return err
}

// needNode returns the node that this invocation's jobs share. Commands that only read files never
// call it, and so need no private directory.
func (in *invocation) needNode() (*job.Node, error) {
	if in.node != nil {
		return in.node, nil
	}

	node, err := job.NewNode(in.catalog, in.log, in.console, func(text string) { in.say("%s", text) })
	if err != nil {
		return nil, err
	}

	in.node = node

	return node, nil
}

func (in *invocation) closeNode() {
	if in.node == nil {
		return
	}

	if err := in.node.Close(); err != nil {
		in.log.Warn("cleaning up", "error", err)
	}
}
