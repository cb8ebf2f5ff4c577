package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

// PluginTimeout is how long a plugin has to start, and to answer a call that is not about a rank's
// work. It leaves time to import PyTorch from a network file system.
const PluginTimeout = time.Minute

// Node is this machine, and what the jobs of one gorun command share on it.
type Node struct {
	Catalog host.Catalog
	Log     hclog.Logger
	// Stderr takes what plugins print. It must be safe for concurrent use.
	Stderr io.Writer
	// Say tells the user how things are going.
	Say     func(string)
	Scratch *launcher.Scratch

	signals *signalRelay
	// hintedAtSilence says that the user has been told what to do about a silent job.
	hintedAtSilence bool

	// These caches keep a sweep from starting a plugin, or probing the driver, for every trial.
	plugins          map[pluginKey]*host.Client
	devices          map[string]*hardware.Device
	interposerChecks map[string]interposerCheck
	nvml             func() (*telemetry.NVML, error)
}

type pluginKey struct {
	kind host.Kind
	name string
}

// NewNode makes the node's private directory. It starts nothing.
func NewNode(catalog host.Catalog, log hclog.Logger, stderr io.Writer, say func(string)) (*Node, error) {
	scratch, err := launcher.NewScratch()
	if err != nil {
		return nil, err
	}

	scratch.Guard()

	return &Node{
		Catalog:          catalog,
		Log:              log,
		Stderr:           stderr,
		Say:              say,
		Scratch:          scratch,
		signals:          newSignalRelay(),
		plugins:          map[pluginKey]*host.Client{},
		devices:          map[string]*hardware.Device{},
		interposerChecks: map[string]interposerCheck{},
		nvml:             sync.OnceValues(telemetry.Open),
	}, nil
}

// Close stops the plugins and removes the private directory.
func (n *Node) Close() error {
	return errors.Join(n.closePlugins(host.Workload, host.Interposer), n.Scratch.Close())
}

// ClosePlugins stops the processes that [Node.Plugin] started for one kind of plugin.
func (n *Node) ClosePlugins(kind host.Kind) error { return n.closePlugins(kind) }

// closePlugins closes them all at once, so that the waits for those that will not exit do not add up.
func (n *Node) closePlugins(kinds ...host.Kind) error {
	var clients []*host.Client

	for key, client := range n.plugins {
		if slices.Contains(kinds, key.kind) {
			clients = append(clients, client)
			delete(n.plugins, key)
		}
	}

	errs := make([]error, len(clients))

	var closing sync.WaitGroup

	for i, client := range clients {
		closing.Go(func() {
			disarm := context.AfterFunc(n.signals.hurry, func() { client.Job.Stop(syscall.SIGKILL) })
			defer disarm()

			errs[i] = client.Close()
		})
	}

	closing.Wait()

	return errors.Join(errs...)
}

// PluginOptions returns how plugins are started on this node.
func (n *Node) PluginOptions() host.Options {
	return host.Options{Scratch: n.Scratch, Stderr: n.Stderr, Log: n.Log, StartTimeout: PluginTimeout}
}

// Plugin returns a running plugin, which it starts on first use. The node owns it.
func (n *Node) Plugin(ctx context.Context, kind host.Kind, name string) (*host.Client, error) {
	key := pluginKey{kind, name}
	if client, running := n.plugins[key]; running {
		return client, nil
	}

	plugin, found := n.Catalog.Find(kind, name)
	if !found {
		if err := n.Catalog.PassedOver(kind, name); err != nil {
			return nil, err
		}

		return nil, suggest.Unknown(string(kind), name, n.Catalog.Names(kind))
	}

	n.Log.Debug("starting plugin", "kind", kind, "name", name, "path", plugin.Path)

	client, err := host.Open(ctx, plugin, n.PluginOptions())
	if err != nil {
		return nil, err
	}

	n.plugins[key] = client

	return client, nil
}

// Device returns the device for a value of --device, as a process with the added variables would see it.
func (n *Node) Device(ctx context.Context, kind string, addedEnv []string) (*hardware.Device, error) {
	key := driverKey(kind, addedEnv)
	if device, probed := n.devices[key]; probed {
		return device, nil
	}

	device, err := hardware.Choose(ctx, kind, launcher.MergeEnv(os.Environ(), addedEnv), n.Scratch)
	if err != nil {
		return nil, err
	}

	n.Log.Debug("chose device", "kind", device.Kind, "name", device.GPUs[0].Name, "count", len(device.GPUs))
	n.devices[key] = device

	return device, nil
}

var driverVariable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(CUDA|NVIDIA|GPU|GORUN|LD)_`)
})

// driverKey is the same for jobs that see the same driver, so that a sweep over other variables probes once.
func driverKey(kind string, addedEnv []string) string {
	var relevant []string

	for _, entry := range addedEnv {
		if driverVariable().MatchString(entry) {
			relevant = append(relevant, entry)
		}
	}

	return fmt.Sprintf("%s %q", kind, relevant)
}

// NVML returns the library, which is loaded on first use and kept until gorun exits.
func (n *Node) NVML() (*telemetry.NVML, error) { return n.nvml() }
