package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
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

// dialTimeout is added to the start timeout, since a plugin can also stall after its handshake.
const dialTimeout = time.Second

// connect fills in g.Conns, connecting to all processes at once. It returns at the first error.
func (g *Group) connect(ctx context.Context, specs []launcher.Spec, options Options) error {
	results := make(chan error, len(specs))

	for i, spec := range specs {
		process := &processRunner{name: g.Plugin.Name, process: g.Job.Processes[i], handshake: g.handshakes[i]}
		client := newPluginClient(process, options)
		g.clients = append(g.clients, client)

		go func() {
			conn, err := connectRank(spec.Rank, process, client, options.StartTimeout)
			g.Conns[i] = conn
			results <- err
		}()
	}

	timeout := time.After(options.StartTimeout + dialTimeout)

	for range specs {
		select {
		case err := <-results:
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

// connectRank reads one process's handshake and dials its socket. An error that the process's death
// would explain better has the code Unavailable, for [Group.Cause].
func connectRank(
	rank int, process *processRunner, client *plugin.Client, timeout time.Duration,
) (*grpc.ClientConn, error) {
	line, err := readHandshake(process.handshake, timeout)
	if errors.Is(err, errNoHandshake) {
		return nil, status.Errorf(codes.Unavailable, "rank %d gave no gorun plugin handshake: %v", rank, err)
	}

	if err != nil {
		return nil, fmt.Errorf("rank %d gave no gorun plugin handshake: %w", rank, err)
	}

	process.handshakeLine = line

	conn, err := dial(client)
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "rank %d took no connection: %.200s", rank, oneLine(err.Error()))
	}

	return conn, nil
}

func dial(client *plugin.Client) (*grpc.ClientConn, error) {
	protocol, err := client.Client()
	if err != nil {
		return nil, err
	}

	conn, err := protocol.Dispense(pluginpb.Entry)
	if err != nil {
		return nil, err
	}

	return conn.(*grpc.ClientConn), nil
}

func newPluginClient(process *processRunner, options Options) *plugin.Client {
	// go-plugin logs as errors what we report ourselves, with the rank and the cause.
	log := hclog.NewNullLogger()
	if options.Log.IsTrace() {
		log = options.Log.Named("go-plugin")
	}

	return plugin.NewClient(&plugin.ClientConfig{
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
}

// processRunner presents a process to go-plugin as a [runner.Runner]. The launcher starts and kills the process
// and forwards its output, so most methods have nothing to do.
type processRunner struct {
	name          string
	process       *launcher.Process
	handshake     *os.File
	handshakeLine string // already read from handshake, and validated
}

// Stdout is where go-plugin expects the handshake.
func (r *processRunner) Stdout() io.ReadCloser {
	return io.NopCloser(io.MultiReader(strings.NewReader(r.handshakeLine), r.handshake))
}

func (r *processRunner) Wait(context.Context) error {
	<-r.process.Exited()
	return nil
}

func (r *processRunner) Name() string                  { return r.name }
func (r *processRunner) ID() string                    { return r.name }
func (*processRunner) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*processRunner) Start(context.Context) error     { return nil }
func (*processRunner) Kill(context.Context) error      { return nil }
func (*processRunner) Diagnose(context.Context) string { return "" }

func (*processRunner) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*processRunner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
