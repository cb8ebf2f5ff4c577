// Package job turns what the user asked for into running processes: it chooses the device, prepares
// the interposer, and starts a workload under the harness or a plain program under the launcher.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/gorun/gorun/failure"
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

	plugins map[string]*host.Client
	devices map[string]*hardware.Device
	proofs  map[string]proof
	nvml    func() (*telemetry.NVML, error)
}

// NewNode makes the private directory. It starts nothing.
func NewNode(catalog host.Catalog, log hclog.Logger, stderr io.Writer, say func(string)) (*Node, error) {
	scratch, err := launcher.NewScratch()
	return &Node{
		Catalog: catalog, Log: log, Stderr: stderr, Say: say, Scratch: scratch,
		plugins: map[string]*host.Client{}, devices: map[string]*hardware.Device{}, proofs: map[string]proof{},
		nvml: sync.OnceValues(telemetry.Open),
	}, err
}

// Close stops the plugins and removes the private directory.
func (n *Node) Close() error {
	return errors.Join(n.ClosePlugins(host.Workload), n.ClosePlugins(host.Interposer), n.Scratch.Close())
}

// ClosePlugins stops the processes that [Node.Plugin] started for a kind.
func (n *Node) ClosePlugins(kind host.Kind) error {
	var errs []error
	for key, client := range n.plugins {
		if client.Plugin.Kind == kind {
			errs = append(errs, client.Close())
			delete(n.plugins, key)
		}
	}
	return errors.Join(errs...)
}

// PluginOptions returns how plugins are started here.
func (n *Node) PluginOptions() host.Options {
	return host.Options{Scratch: n.Scratch, Stderr: n.Stderr, Log: n.Log, StartTimeout: PluginTimeout}
}

// Plugin returns a running, described plugin, which the node owns.
func (n *Node) Plugin(ctx context.Context, kind host.Kind, name string) (*host.Client, error) {
	key := string(kind) + "/" + name
	if n.plugins[key] == nil {
		plugin, found := n.Catalog.Find(kind, name)
		if !found {
			return nil, cmp.Or(n.Catalog.PassedOver(kind, name), failure.Unknown(string(kind), name, n.Catalog.Names(kind)))
		}
		n.Log.Debug("starting plugin", "kind", kind, "name", name, "path", plugin.Path)
		client, err := host.Open(ctx, plugin, n.PluginOptions())
		if err != nil {
			return nil, err
		}
		n.plugins[key] = client
	}
	return n.plugins[key], nil
}

// Device returns the device for a request, as processes with these added variables would see it.
func (n *Node) Device(ctx context.Context, request string, added []string) (*hardware.Device, error) {
	key := driverKey(request, added)
	if n.devices[key] == nil {
		device, err := hardware.Choose(ctx, request, launcher.MergeEnv(os.Environ(), added), n.Scratch)
		if err != nil {
			return nil, err
		}
		n.Log.Debug("chose device", "kind", device.Kind, "name", device.GPUs[0].Name, "count", len(device.GPUs))
		n.devices[key] = device
	}
	return n.devices[key], nil
}

var driverVariable = regexp.MustCompile(`^(CUDA|NVIDIA|GPU|GORUN|LD)_`)

// driverKey is the same for jobs that see the same driver, so that a sweep over other variables probes once.
func driverKey(request string, added []string) string {
	return fmt.Sprintf("%s %q", request, slices.DeleteFunc(slices.Clone(added), func(entry string) bool { return !driverVariable.MatchString(entry) }))
}

// NVML returns the library, loaded on first use and kept until gorun exits.
func (n *Node) NVML() (*telemetry.NVML, error) { return n.nvml() }
