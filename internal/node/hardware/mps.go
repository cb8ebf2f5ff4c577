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

const (
	mpsControl = "nvidia-cuda-mps-control"
	mpsTimeout = 15 * time.Second
	// MPSClients is the most processes that one MPS server takes on a GPU.
	MPSClients = 48
)

// MPS is a private daemon of NVIDIA's Multi-Process Service. It needs only directories of its own,
// and changes none of the card's settings.
type MPS struct {
	Env []string // makes a process its client

	control string
	job     *launcher.Job
}

// FindMPS returns the path of the MPS control program.
func FindMPS() (string, error) {
	for _, candidate := range []string{mpsControl, "/usr/local/nvidia/bin/" + mpsControl} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", failure.Usagef("--mps needs %s, which is not on the path; it comes with the NVIDIA driver's compute utilities", mpsControl)
}

// StartMPS starts a daemon for the GPUs that env shows. It runs under the launcher, so it cannot outlive gorun.
func StartMPS(ctx context.Context, device *Device, env []string, scratch *launcher.Scratch) (*MPS, error) {
	control, err := FindMPS()
	if err != nil {
		return nil, err
	}
	dir, err := scratch.Subdir()
	if err != nil {
		return nil, err
	}
	m := &MPS{control: control, Env: []string{"CUDA_MPS_PIPE_DIRECTORY=" + dir, "CUDA_MPS_LOG_DIRECTORY=" + dir}}
	if _, isSet := launcher.LookupEnv(env, "CUDA_VISIBLE_DEVICES"); isSet {
		// A client counts indices among the daemon's devices, so only UUIDs mean the same to both.
		var uuids []string
		for _, gpu := range device.GPUs {
			uuids = append(uuids, gpu.UUID)
		}
		m.Env = append(m.Env, "CUDA_VISIBLE_DEVICES="+strings.Join(uuids, ","))
	}
	m.job, err = launcher.Start(launcher.Plan{
		Specs: []launcher.Spec{{Path: control, Args: []string{control, "-f"}}},
		Env:   launcher.MergeEnv(env, m.Env), Scratch: scratch.Dir,
	}, launcher.Files{})
	if err != nil {
		return nil, err
	}
	if err := m.awaitPipe(ctx, filepath.Join(dir, "control")); err != nil {
		m.job.Stop(syscall.SIGKILL)
		m.job.Wait()
		return nil, err
	}
	return m, nil
}

// A client that finds no daemon runs without one, in silence; so the ranks must not start early.
func (m *MPS) awaitPipe(ctx context.Context, pipe string) error {
	timeout := time.After(mpsTimeout)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timeout:
			return fmt.Errorf("the MPS daemon did not start within %s", mpsTimeout)
		case <-m.job.Done():
			if failure := m.job.Wait().Failure; failure != nil {
				return fmt.Errorf("the MPS daemon %s%s", failure.Exit, failure.LastWords())
			}
			return errors.New("the MPS daemon ended at once")
		case <-time.After(10 * time.Millisecond):
			if _, err := os.Stat(pipe); err == nil {
				return nil
			}
		}
	}
}

func (m *MPS) ask(command string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), mpsTimeout)
	defer cancel()
	client := exec.CommandContext(ctx, m.control)
	client.Env, client.Stdin, client.WaitDelay = append(os.Environ(), m.Env...), strings.NewReader(command+"\n"), time.Second
	answer, err := client.Output()
	return strings.TrimSpace(string(answer)), err
}

// Serving reports whether a client has made the daemon start a server.
func (m *MPS) Serving() bool {
	servers, err := m.ask("get_server_list")
	return err == nil && servers != ""
}

// Close stops the daemon. Its clients must have ended.
func (m *MPS) Close() {
	if _, err := m.ask("quit"); err == nil {
		select {
		case <-m.job.Done():
		case <-time.After(mpsTimeout):
		}
	}
	m.job.Stop(syscall.SIGKILL)
	m.job.Wait()
}
