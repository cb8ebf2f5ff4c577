package hardware

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

// MPSClients is the most processes that one MPS server takes on a GPU.
const MPSClients = 48

const (
	mpsControl    = "nvidia-cuda-mps-control"
	mpsTimeout    = 15 * time.Second // to start, to answer a command, and to stop
	mpsPollPeriod = 10 * time.Millisecond
)

// MPS is a private daemon of NVIDIA's Multi-Process Service. It needs only a directory of its own,
// and changes none of the GPU's settings.
type MPS struct {
	// Env makes a process a client of this daemon.
	Env []string

	control string // the path of mpsControl
	daemon  *launcher.Job
}

// FindMPS returns the path of the MPS control program.
func FindMPS() (string, error) {
	for _, candidate := range []string{mpsControl, "/usr/local/nvidia/bin/" + mpsControl} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}

	return "", failure.Usagef(
		"--mps needs %s, which is not on the path; it comes with the NVIDIA driver's compute utilities", mpsControl)
}

// StartMPS starts a daemon for the GPUs that env shows, and waits until it is ready for clients.
// The daemon runs under the launcher, so it cannot outlive gorun.
func StartMPS(ctx context.Context, device *Device, env []string, scratch *launcher.Scratch) (*MPS, error) {
	control, err := FindMPS()
	if err != nil {
		return nil, err
	}

	dir, err := scratch.Subdir()
	if err != nil {
		return nil, err
	}

	m := &MPS{control: control, Env: mpsClientEnv(device, env, dir)}

	m.daemon, err = launcher.Start(launcher.Plan{
		Specs:   []launcher.Spec{{Path: control, Args: []string{control, "-f"}}}, // -f: stay in the foreground
		Env:     launcher.MergeEnv(env, m.Env),
		Scratch: scratch.Dir,
	}, launcher.Files{})
	if err != nil {
		return nil, err
	}

	if err := m.awaitPipe(ctx, filepath.Join(dir, "control")); err != nil {
		m.kill()

		return nil, err
	}

	return m, nil
}

// mpsClientEnv returns the variables that lead a process to the daemon in dir.
func mpsClientEnv(device *Device, env []string, dir string) []string {
	clientEnv := []string{"CUDA_MPS_PIPE_DIRECTORY=" + dir, "CUDA_MPS_LOG_DIRECTORY=" + dir}

	if _, isSet := launcher.LookupEnv(env, "CUDA_VISIBLE_DEVICES"); !isSet {
		return clientEnv
	}

	// A client counts indices among the daemon's devices, so only UUIDs mean the same to both.
	var uuids []string
	for _, gpu := range device.GPUs {
		uuids = append(uuids, gpu.UUID)
	}

	return append(clientEnv, "CUDA_VISIBLE_DEVICES="+strings.Join(uuids, ","))
}

// awaitPipe waits for the daemon's control pipe. A client that starts before it exists runs
// without MPS, and does not say so.
func (m *MPS) awaitPipe(ctx context.Context, pipe string) error {
	deadline := time.After(mpsTimeout)

	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return fmt.Errorf("the MPS daemon did not start within %s", mpsTimeout)
		case <-m.daemon.Done():
			return m.earlyExit()
		case <-time.After(mpsPollPeriod):
		}

		if _, err := os.Stat(pipe); err == nil {
			return nil
		}
	}
}

// earlyExit says why a daemon ended before it was ready.
func (m *MPS) earlyExit() error {
	failed := m.daemon.Wait().Failure
	if failed == nil {
		return errors.New("the MPS daemon ended at once")
	}

	return fmt.Errorf("the MPS daemon %s%s", failed.Exit, failed.LastWords())
}

// send gives the daemon a control command, and returns its answer.
func (m *MPS) send(command string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), mpsTimeout)
	defer cancel()

	client := exec.CommandContext(ctx, m.control)
	client.Env = append(os.Environ(), m.Env...)
	client.Stdin = strings.NewReader(command + "\n")
	client.WaitDelay = time.Second

	answer, err := client.Output()

	return strings.TrimSpace(string(answer)), err
}

// Serving reports whether a client has connected, which makes the daemon start a server.
func (m *MPS) Serving() bool {
	servers, err := m.send("get_server_list")

	return err == nil && servers != ""
}

// Close stops the daemon. Its clients must have ended.
func (m *MPS) Close() {
	if _, err := m.send("quit"); err == nil {
		select {
		case <-m.daemon.Done():
		case <-time.After(mpsTimeout):
		}
	}

	m.kill()
}

func (m *MPS) kill() {
	m.daemon.Stop(syscall.SIGKILL)
	m.daemon.Wait()
}
