package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// A group that is asked to shut down has exitTimeout to exit, and a little more for each process.
	exitTimeout           = 5 * time.Second
	exitTimeoutPerProcess = 10 * time.Millisecond

	// A call to a process that died fails a moment before the launcher knows how it died. Cause waits
	// for that news: longer if the connection was lost, since a death is then likely.
	exitWaitAfterDisconnect = 2 * time.Second
	exitWaitAfterError      = 100 * time.Millisecond
)

// Options say how to start plugins.
type Options struct {
	// Scratch holds the plugins' sockets.
	Scratch *launcher.Scratch
	// Stderr receives both the standard output and the standard error of the plugins.
	Stderr io.Writer
	Log    hclog.Logger
	// StartTimeout is how long a process has to give its handshake.
	StartTimeout time.Duration
}

// Group is the running processes of one plugin. End it with [Group.Close] or [Group.Kill].
type Group struct {
	Plugin Plugin
	Job    *launcher.Job
	Conns  []*grpc.ClientConn // in the order of the specs

	clients      []*plugin.Client
	handshakes   []*os.File // our end of each process's handshake descriptor
	shutDownOnce func() error
	exitTimedOut bool
}

// Start runs the plugin once for each spec of the plan, and connects to each process.
func Start(ctx context.Context, p Plugin, plan launcher.Plan, options Options) (*Group, error) {
	plan = pluginPlan(p, plan, options.Scratch)

	hostEnds, pluginEnds, err := socketPairs(len(plan.Specs))
	if err != nil {
		return nil, err
	}

	job, err := launcher.Start(plan, launcher.Files{
		Stdout:   options.Stderr,
		Stderr:   options.Stderr,
		Channels: pluginEnds,
	})
	if err != nil {
		closeAll(hostEnds)
		return nil, err
	}

	group := &Group{
		Plugin:     p,
		Job:        job,
		Conns:      make([]*grpc.ClientConn, len(plan.Specs)),
		handshakes: hostEnds,
	}
	group.shutDownOnce = sync.OnceValue(group.shutDown)

	if err := group.connect(ctx, plan.Specs, options); err != nil {
		err = group.explainFailedStart(ctx, err)
		group.Kill()

		return nil, err
	}

	return group, nil
}

// pluginPlan returns a copy of plan in which every spec runs the plugin, with the protocol's variables.
func pluginPlan(p Plugin, plan launcher.Plan, scratch *launcher.Scratch) launcher.Plan {
	plan.Scratch = scratch.Dir
	plan.Env = append(slices.Clone(plan.Env),
		pluginpb.Handshake.MagicCookieKey+"="+pluginpb.Handshake.MagicCookieValue,
		"PLUGIN_PROTOCOL_VERSIONS="+strconv.Itoa(int(pluginpb.Handshake.ProtocolVersion)),
		plugin.EnvUnixSocketDir+"="+scratch.Path,
	)

	plan.Specs = slices.Clone(plan.Specs)
	for i := range plan.Specs {
		plan.Specs[i].Path = p.Path
		plan.Specs[i].Args = append([]string{p.Path}, p.Args...)
	}

	return plan
}

// socketPairs makes the sockets that carry the handshakes of count processes.
func socketPairs(count int) (hostEnds, pluginEnds []*os.File, err error) {
	for range count {
		hostEnd, pluginEnd, err := launcher.SocketPair()
		if err != nil {
			closeAll(hostEnds)
			closeAll(pluginEnds)

			return nil, nil, err
		}

		hostEnds = append(hostEnds, hostEnd)
		pluginEnds = append(pluginEnds, pluginEnd)
	}

	return hostEnds, pluginEnds, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (g *Group) explainFailedStart(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}

	if status.Code(err) == codes.Unavailable {
		return g.Cause(err)
	}

	return fmt.Errorf("%s: %w", g.Plugin, err)
}

// Cause turns a failed call's error into one that names the plugin. If any process of the group has died,
// Cause kills the others and reports that death, whichever call noticed first.
func (g *Group) Cause(err error) error {
	disconnected := status.Code(err) == codes.Unavailable

	wait := exitWaitAfterError
	if disconnected {
		wait = exitWaitAfterDisconnect
	}

	select {
	case <-g.Job.Ending():
		g.Job.Stop(syscall.SIGKILL)

		if exitErr := g.Job.Wait().Err(); exitErr != nil {
			return fmt.Errorf("%s: %w", g.Plugin, exitErr)
		}
	case <-time.After(wait):
	}

	if disconnected {
		return fmt.Errorf("%s: it exited, or closed its connection, in the middle of a call (%s)",
			g.Plugin, Message(err))
	}

	return fmt.Errorf("%s: %s", g.Plugin, Message(err))
}

// statusError is an error that carries a gRPC status.
type statusError interface {
	error
	GRPCStatus() *status.Status
}

// Message returns an error's text without gRPC's "rpc error: code = ..." prefix.
func Message(err error) string {
	wrapped, isStatus := errors.AsType[statusError](err)
	if !isStatus {
		return err.Error()
	}

	return strings.Replace(err.Error(), wrapped.Error(), wrapped.GRPCStatus().Message(), 1)
}

// Kill ends the processes at once.
func (g *Group) Kill() {
	g.Job.Stop(syscall.SIGKILL)
	_ = g.shutDownOnce() // whoever kills a group already has an error to report
}

// Close asks the processes to exit, kills those that do not, and returns how they ended.
func (g *Group) Close() error {
	return g.shutDownOnce()
}

// WasKilled reports, after [Group.Close], whether a process did not exit when asked.
func (g *Group) WasKilled() bool {
	return g.exitTimedOut
}

func (g *Group) shutDown() error {
	// go-plugin's Kill only sends the Shutdown call here, and blocks for as long as a process is stopped.
	var requests sync.WaitGroup
	for _, client := range g.clients {
		requests.Go(client.Kill)
	}

	timeout := exitTimeout + time.Duration(len(g.clients))*exitTimeoutPerProcess

	select {
	case <-g.Job.Done():
	case <-time.After(timeout):
		g.exitTimedOut = true
		g.Job.Stop(syscall.SIGKILL)
	}

	outcome := g.Job.Wait()
	closeAll(g.handshakes)
	requests.Wait()

	return outcome.Err()
}
