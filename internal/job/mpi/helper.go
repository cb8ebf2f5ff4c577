package mpi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/job/mpi/pmixhost"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native/pmix"
)

const (
	libraryVariable = "GORUN_PMIX_LIB"
	systemLibrary   = "libpmix.so.2"

	helperStartTimeout = time.Minute
	helperStopTimeout  = pmixhost.StopTimeout + time.Second

	// maxQuotedBytes is how much of a failed helper's standard error is shown.
	maxQuotedBytes = 1000
)

// helperSettings are for OpenPMIx in the helper.
var helperSettings = []string{
	// These match what the ranks are told.
	"PMIX_MCA_gds=hash",
	"PMIX_MCA_psec=native",
	// A compressed list of hosts would not be a string.
	"PMIX_MCA_preg=^compress",
	// Each rank finds the hardware for itself. Doing so here too would be slow, and might open the GPUs.
	"HWLOC_COMPONENTS=no_os,stop",
}

// helper is gorun's side of a process that runs [pmixhost.Main].
type helper struct {
	address string // where its PMIx server listens

	process *exec.Cmd
	control *os.File
	reports *json.Decoder
	stderr  firstBytes

	stopping  chan struct{}
	notifying sync.WaitGroup
	reading   sync.WaitGroup
}

// canLoadPMIx reports whether OpenPMIx loads even if no rank brings a copy.
func canLoadPMIx(ctx context.Context, job Job) bool {
	config := pmixhost.Config{Libraries: librariesToTry(job, "")}

	probe, err := launchHelper(ctx, config, helperEnv(0))
	if err != nil {
		return false
	}

	probe.stop()

	return true
}

// startHelper starts the PMIx server for ranks of which one has just connected.
func startHelper(
	ctx context.Context, job Job, namespace string, ranks *launcher.Job, onProblem func(pmixhost.Report),
) (*helper, error) {
	dir, err := job.Scratch.Subdir()
	if err != nil {
		return nil, err
	}

	// The ranks' own library is the best: it suits them exactly, and is there even if the system has none.
	clientPID, clientLibrary := interpose.FindLibrary(ranks, isPMIxLibrary)

	config := pmixhost.Config{
		Libraries: librariesToTry(job, clientLibrary),
		Store:     job.Store,
		Job: &pmix.Job{
			Namespace:      namespace,
			Hosts:          hostNames(job),
			NodeSizes:      job.Round.NodeSizes,
			Node:           job.World.Node,
			AppSizes:       job.AppSizes,
			Oversubscribed: job.isOversubscribed(),
			Dir:            dir,
		},
	}

	h, err := launchHelper(ctx, config, helperEnv(clientPID))
	if err != nil {
		return nil, err
	}

	h.reading.Go(func() { h.readProblems(onProblem) })

	for local, process := range ranks.Processes {
		h.notifying.Go(func() { h.tellOfExit(job.World.FirstRank+local, process) })
	}

	return h, nil
}

// isPMIxLibrary also knows the names that a Python wheel gives its copy, such as libpmix-1a2b3c4d.so.2.
func isPMIxLibrary(name string) bool {
	return strings.HasPrefix(name, "libpmix.so") || strings.HasPrefix(name, "libpmix-")
}

func librariesToTry(job Job, clientLibrary string) []string {
	if chosen, _ := launcher.LookupEnv(job.Env, libraryVariable); chosen != "" {
		return []string{chosen}
	}

	if clientLibrary == "" {
		return []string{systemLibrary}
	}

	return []string{clientLibrary, systemLibrary}
}

// helperEnv returns gorun's environment without its own place in a PMIx job. It adds what a client, unless its ID is
// 0, needed to load OpenPMIx, since a wrapper script may have set that with `module load`.
func helperEnv(clientPID int) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")

		return describesPMIxServer(name)
	})

	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", clientPID)) // without it, the library may still load
	clientEnv := strings.Split(string(environ), "\x00")

	for _, name := range []string{"LD_LIBRARY_PATH", "PMIX_INSTALL_PREFIX", "PMIX_PREFIX"} {
		if value, isSet := launcher.LookupEnv(clientEnv, name); isSet {
			env = append(env, name+"="+value)
		}
	}

	return launcher.MergeEnv(env, helperSettings)
}

// launchHelper starts a helper, and waits until it is ready.
func launchHelper(ctx context.Context, config pmixhost.Config, env []string) (*helper, error) {
	control, helpersEnd, err := launcher.SocketPair()
	if err != nil {
		return nil, err
	}

	h := &helper{control: control, reports: json.NewDecoder(control), stopping: make(chan struct{})}
	h.process = &exec.Cmd{
		Path:       "/proc/self/exe", // which is there even if gorun has been upgraded since it started
		Args:       []string{"gorun", pmixhost.Command, "helper"},
		Env:        env,
		Stderr:     &h.stderr,
		ExtraFiles: []*os.File{helpersEnd},
		WaitDelay:  time.Second,
		// Ctrl-C must not reach it, because ranks need it while they finalise.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}

	err = h.process.Start()
	helpersEnd.Close()

	if err != nil {
		control.Close()

		return nil, fmt.Errorf("cannot start the PMIx helper: %w", err)
	}

	first, err := h.configure(ctx, config)
	if err != nil {
		return nil, h.explainEnd(err)
	}

	if first.Problem != "" {
		h.stop()

		return nil, errors.New(first.Problem)
	}

	h.address = first.Address

	return h, nil
}

// configure sends the helper its work, and returns its first report.
func (h *helper) configure(ctx context.Context, config pmixhost.Config) (first pmixhost.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, helperStartTimeout)
	defer cancel()

	disarm := context.AfterFunc(ctx, func() { h.control.Close() })
	defer disarm()

	err = json.NewEncoder(h.control).Encode(config)
	if err == nil {
		err = h.reports.Decode(&first)
	}

	return first, cmp.Or(ctx.Err(), err)
}

func (h *helper) readProblems(onProblem func(pmixhost.Report)) {
	for {
		var report pmixhost.Report

		err := h.reports.Decode(&report)
		if err == nil {
			onProblem(report)

			continue
		}

		select {
		case <-h.stopping:
		default:
			onProblem(pmixhost.Report{Problem: h.explainEnd(err).Error(), Rank: failure.NoRank})
		}

		return
	}
}

// explainEnd ends a helper that no longer answers, and says what is known of the cause.
func (h *helper) explainEnd(cause error) error {
	h.reap()

	return fmt.Errorf("the PMIx helper failed (%w; %s); %s can name another OpenPMIx library\n%s",
		cause, h.process.ProcessState, libraryVariable, bytes.TrimSpace(h.stderr))
}

// tellOfExit tells the helper when a rank has ended.
func (h *helper) tellOfExit(rank int, process *launcher.Process) {
	select {
	case <-process.Exited():
	case <-h.stopping:
	}

	select {
	case <-process.Exited():
		// The message is short enough to be one write. If that fails, readProblems finds out why.
		_ = json.NewEncoder(h.control).Encode(pmixhost.Exit{Rank: rank})
	default:
	}
}

// stop lets the helper send its last reports and clean up, and then ends it.
func (h *helper) stop() {
	_ = h.control.SetDeadline(time.Now().Add(helperStopTimeout)) // it may be closed already

	close(h.stopping)
	h.notifying.Wait()

	if conn, err := h.control.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_WR) })
	}

	h.reading.Wait()
	h.reap()
}

// reap kills the helper, unless it has ended, and waits for it. It may be called again.
func (h *helper) reap() {
	h.control.Close()

	_ = h.process.Process.Kill()
	_ = h.process.Wait() // ProcessState has all that is wanted
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	room := maxQuotedBytes - len(*b)
	*b = append(*b, data[:min(room, len(data))]...)

	return len(data), nil
}
