package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/tests/kit"
)

// sharingLayer is one way for tenants to share a device: no interposer, `optimized`, HAMi or MPS.
type sharingLayer struct {
	interposer

	mpsControl string // the path of MPS's control program, if the layer is MPS
}

// sharingLayers returns the layers that this machine has. LAYERS, a list of names with commas, chooses among them.
func sharingLayers(on device) []sharingLayer {
	layers := []sharingLayer{{interposer: none}, {interposer: thisBuild().optimized()}}

	if hami, found := realHAMi(); found && on == cuda {
		layers = append(layers, sharingLayer{interposer: hami})
	} else {
		showAbsent("HAMi", "a GPU, and its library in HAMI_LIB")
	}

	if control, err := hardware.FindMPS(); err == nil && on == cuda {
		layers = append(layers, sharingLayer{interposer: interposer{name: "MPS"}, mpsControl: control})
	} else {
		showAbsent("MPS", "a GPU, and nvidia-cuda-mps-control")
	}

	chosen := os.Getenv("LAYERS")
	return slices.DeleteFunc(layers, func(layer sharingLayer) bool {
		return chosen != "" && !slices.Contains(strings.Split(chosen, ","), layer.name)
	})
}

func (l sharingLayer) isMPS() bool {
	return l.mpsControl != ""
}

func (l sharingLayer) isOptimized() bool {
	return l.library == kit.Optimized()
}

// sharedNode is a device that tenants share through one layer.
type sharedNode struct {
	layer sharingLayer
	dir   string
	env   []string
	mps   *exec.Cmd
}

func openSharedNode(on device, layer sharingLayer) *sharedNode {
	node := &sharedNode{layer: layer, dir: tempDir()}
	node.env = slices.Concat(os.Environ(), on.driverEnv(), layer.env, []string{
		"GORUN_GPU_CLOCK_DIR=" + node.dir,
		"GORUN_CPU_DEVICE_DIR=" + node.dir,
	})

	if layer.isMPS() {
		node.startMPS()
	}
	return node
}

// startMPS starts a private daemon, which changes none of the GPU's settings.
func (n *sharedNode) startMPS() {
	n.env = append(n.env, "CUDA_MPS_PIPE_DIRECTORY="+n.dir, "CUDA_MPS_LOG_DIRECTORY="+n.dir)
	n.mps = n.command(nil, n.layer.mpsControl, "-f")
	check(n.mps.Start())

	for deadline := time.Now().Add(15 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(n.dir, "control")); err == nil {
			return
		}
	}
	check(errors.New("the MPS daemon did not start"))
}

// command returns a process that dies with the benchmark. Under an interposer it is a job of its own.
func (n *sharedNode) command(env []string, argv ...string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = slices.Concat(n.env, env)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	if n.layer.library != "" {
		jobDir := must(os.MkdirTemp(n.dir, "job"))
		command.Env = append(command.Env, kit.UnderLibrary(n.layer.library, jobDir)...)
	}
	return command
}

func (n *sharedNode) close() {
	if n.mps != nil {
		quit := n.command(nil, n.layer.mpsControl)
		quit.Stdin = strings.NewReader("quit\n")
		if err := quit.Run(); err != nil {
			check(fmt.Errorf("stopping MPS: %w", err))
		}
		_ = n.mps.Wait() // its status says nothing about the figures
	}
	check(os.RemoveAll(n.dir))
}
