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
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

// invocation is one run of the gorun command.
type invocation struct {
	flags   []string       // of a workload's or program's run, in their order and under their main names
	files   launcher.Files // gorun's three streams as they are, for a program's ranks
	stdout  io.Writer
	console *console // stderr, safe to share
	log     hclog.Logger
	logJSON bool
	catalog host.Catalog
	node    *job.Node // nil until needNode is called

	started time.Time
	cancel  context.CancelCauseFunc // ends the command
}

// Main runs gorun with the arguments that follow its name, and returns its exit status.
func Main(args []string, stdin, stdout, stderr *os.File) int {
	if launcher.SuperviseIfAsked() {
		return 0
	}

	in := &invocation{
		files:   launcher.Files{Stdin: stdin, Stdout: stdout, Stderr: stderr},
		stdout:  stdout,
		console: newConsole(stderr),
		started: time.Now(),
	}

	if hidden := findHiddenCommand(args); hidden != nil {
		return in.finish(context.Background(), hidden())
	}

	ctx, stop := job.WithInterrupts(context.Background())
	defer stop()

	ctx, in.cancel = context.WithCancelCause(ctx)
	in.stdout = newResultWriter(ctx, stdout)

	status := make(chan int, 1)

	go func() { status <- in.finish(ctx, in.run(ctx, args)) }()

	select {
	case finished := <-status:
		return finished
	case <-job.Overdue(ctx):
		return in.abandon(context.Cause(ctx))
	}
}

// abandon returns the exit status of a command that is stuck, and says so if standard error takes it.
func (in *invocation) abandon(cause error) int {
	fmt.Fprintf(in.console.writer, "gorun: %v; gave up on a blocked call to a pipe, a file or a driver\n", cause)

	return failure.Status(cause)
}

// run carries out a user's command line.
func (in *invocation) run(ctx context.Context, args []string) (err error) {
	in.setLog(hclog.Warn, false)

	in.catalog, err = newCatalog()
	if err != nil {
		return err
	}

	defer in.closeNode()

	return in.dispatch(ctx, args)
}

// finish prints the error, if there is one, and returns the exit status.
func (in *invocation) finish(ctx context.Context, err error) int {
	defer in.console.writer.flush(ctx, err)

	in.console.hideProgress()

	switch {
	case err == nil:
	case job.IsClosedPipe(err):
		return job.ClosedPipeStatus // in silence, like any program in a pipeline
	case in.logJSON:
		in.log.Error(err.Error(), "exit_status", failure.Status(err))
	default:
		fmt.Fprintf(in.console, "gorun: %v\n", err)
	}

	return failure.Status(err)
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
