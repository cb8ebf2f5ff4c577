package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// exitTimeout is how long a plugin that was asked to shut down has to exit.
	exitTimeout = 5 * time.Second
	// A dead plugin's connection fails a moment before the launcher knows how it died.
	causeDelay = 2 * time.Second
)

// Options say how to start plugins.
type Options struct {
	Scratch      *launcher.Scratch // holds the sockets
	Stderr       io.Writer         // takes all that the plugins print
	Log          hclog.Logger
	StartTimeout time.Duration
}

// Group is the running processes of one plugin.
type Group struct {
	Plugin Plugin
	Job    *launcher.Job
	Conns  []*grpc.ClientConn // in the order of the specs

	clients    []*plugin.Client
	handshakes []*os.File
	stop       func() error
	overstayed bool
}

// Start runs the plugin once for each spec of the plan, and connects to each process.
func Start(ctx context.Context, p Plugin, plan launcher.Plan, options Options) (*Group, error) {
	plan.Scratch = options.Scratch.Dir
	plan.Env = append(slices.Clone(plan.Env),
		pluginpb.Handshake.MagicCookieKey+"="+pluginpb.Handshake.MagicCookieValue,
		"PLUGIN_PROTOCOL_VERSIONS="+strconv.Itoa(int(pluginpb.Handshake.ProtocolVersion)),
		plugin.EnvUnixSocketDir+"="+options.Scratch.Path)
	plan.Specs = slices.Clone(plan.Specs)
	g := &Group{Plugin: p, Conns: make([]*grpc.ClientConn, len(plan.Specs))}
	g.stop = sync.OnceValue(g.shutDown)
	files := launcher.Files{Stdout: options.Stderr, Stderr: options.Stderr}
	for i := range plan.Specs {
		plan.Specs[i].Path, plan.Specs[i].Args = p.Path, append([]string{p.Path}, p.Args...)
		ours, theirs, err := launcher.SocketPair()
		if err != nil {
			closeAll(append(g.handshakes, files.Channels...))
			return nil, err
		}
		g.handshakes, files.Channels = append(g.handshakes, ours), append(files.Channels, theirs)
	}
	var err error
	if g.Job, err = launcher.Start(plan, files); err != nil {
		closeAll(g.handshakes)
		return nil, err
	}
	if err := g.connect(ctx, plan, options); err != nil {
		if ctx.Err() == nil && status.Code(err) == codes.Unavailable {
			err = g.Cause(err)
		} else if ctx.Err() == nil {
			err = fmt.Errorf("%s: %w", p, err)
		}
		g.Kill()
		return nil, err
	}
	return g, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (g *Group) connect(ctx context.Context, plan launcher.Plan, options Options) error {
	// go-plugin logs as errors what we report ourselves, with the rank and the cause.
	log := hclog.NewNullLogger()
	if options.Log.IsTrace() {
		log = options.Log.Named("go-plugin")
	}
	connected := make(chan error, len(plan.Specs))
	for i, spec := range plan.Specs {
		process := &launched{name: g.Plugin.Name, process: g.Job.Processes[i], handshake: g.handshakes[i]}
		client := plugin.NewClient(&plugin.ClientConfig{
			HandshakeConfig:  pluginpb.Handshake,
			Plugins:          pluginpb.Set(nil),
			AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
			Logger:           log,
			SkipHostEnv:      true,
			StartTimeout:     options.StartTimeout,
			UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: options.Scratch.Path},
			RunnerFunc: func(hclog.Logger, *exec.Cmd, string) (runner.Runner, error) {
				return process, nil
			},
		})
		g.clients = append(g.clients, client)
		go func() {
			var err error
			if process.line, err = readHandshake(process.handshake, options.StartTimeout); errors.Is(err, errSilent) {
				err = status.Errorf(codes.Unavailable, "rank %d gave no gorun plugin handshake: %v", spec.Rank, err)
			} else if err != nil {
				err = fmt.Errorf("rank %d gave no gorun plugin handshake: %w", spec.Rank, err)
			} else if err = g.dial(i, client); err != nil {
				err = status.Errorf(codes.Unavailable, "rank %d took no connection: %.200s", spec.Rank, oneLine(err.Error()))
			}
			connected <- err
		}()
	}
	// A plugin can also stall between its handshake and its first answer.
	timeout := time.After(options.StartTimeout + time.Second)
	for range plan.Specs {
		select {
		case err := <-connected:
			if err != nil {
				return err
			}
		case <-timeout:
			return fmt.Errorf("it accepted no connection within %s", options.StartTimeout)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (g *Group) dial(index int, client *plugin.Client) error {
	protocol, err := client.Client()
	if err != nil {
		return err
	}
	conn, err := protocol.Dispense(pluginpb.Entry)
	if err == nil {
		g.Conns[index] = conn.(*grpc.ClientConn)
	}
	return err
}

// Cause turns a failed call's error into one that names the plugin. If a process has died, its
// death is the cause, whichever call noticed first.
func (g *Group) Cause(err error) error {
	delay := causeDelay / 20
	if status.Code(err) == codes.Unavailable {
		delay = causeDelay
	}
	select {
	case <-g.Job.Ending():
		g.Job.Stop(syscall.SIGKILL)
		if death := g.Job.Wait().Err(); death != nil {
			return fmt.Errorf("%s: %w", g.Plugin, death)
		}
	case <-time.After(delay):
	}
	if status.Code(err) == codes.Unavailable {
		return fmt.Errorf("%s: it exited, or closed its connection, in the middle of a call (%s)", g.Plugin, Message(err))
	}
	return fmt.Errorf("%s: %s", g.Plugin, Message(err))
}

// Message returns an error's text without gRPC's wrapping.
func Message(err error) string {
	var wrapped interface {
		error
		GRPCStatus() *status.Status
	}
	if errors.As(err, &wrapped) {
		return strings.Replace(err.Error(), wrapped.Error(), wrapped.GRPCStatus().Message(), 1)
	}
	return err.Error()
}

// Kill ends the processes at once.
func (g *Group) Kill() {
	g.Job.Stop(syscall.SIGKILL)
	_ = g.stop() // whoever kills a group already has its error
}

// Close asks the processes to exit, kills those that do not, and returns how they ended.
func (g *Group) Close() error { return g.stop() }

// WasKilled reports, after Close, whether a process did not exit when asked.
func (g *Group) WasKilled() bool { return g.overstayed }

func (g *Group) shutDown() error {
	var clients sync.WaitGroup
	for _, client := range g.clients {
		clients.Go(client.Kill) // this asks, and can block for ever on a stopped plugin
	}
	select {
	case <-g.Job.Done():
	case <-time.After(exitTimeout + time.Duration(len(g.clients))*10*time.Millisecond):
		g.overstayed = true
		g.Job.Stop(syscall.SIGKILL)
	}
	outcome := g.Job.Wait()
	closeAll(g.handshakes)
	clients.Wait()
	return outcome.Err()
}

// launched shows go-plugin a process that the launcher owns.
type launched struct {
	name      string
	process   *launcher.Process
	handshake *os.File
	line      string // what has been read of the handshake
}

func (l *launched) Stdout() io.ReadCloser {
	return io.NopCloser(io.MultiReader(strings.NewReader(l.line), l.handshake))
}

func (l *launched) Name() string                  { return l.name }
func (l *launched) ID() string                    { return l.name }
func (*launched) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*launched) Start(context.Context) error     { return nil }
func (*launched) Kill(context.Context) error      { return nil } // the group ends its processes together
func (*launched) Diagnose(context.Context) string { return "" }

func (l *launched) Wait(context.Context) error {
	<-l.process.Exited()
	return nil
}

func (*launched) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*launched) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
