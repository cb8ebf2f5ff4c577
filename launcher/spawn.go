package launcher

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/launcher/internal/headstart"
)

// Several threads let some processes start while others wait in exec. Each has a cost, which a small job cannot repay.
const (
	maxSpawnThreads    = 8
	processesPerThread = 16
)

// channelFD is the descriptor on which a process has its channel.
const channelFD = 3

var errCancelled = errors.New("the job had already ended")

// spawnResult is the attempt to start the process with this index in the plan.
type spawnResult struct {
	index int
	pid   int
	err   error
}

// inheritance is what the processes get from the caller, besides what the plan says.
type inheritance struct {
	channels    []int // by index in the plan; empty if the processes get none
	descriptors []int // those that the user's shell opened
	timerSlack  uintptr
}

// spawner starts the plan's processes in the background.
type spawner struct {
	inheritance

	env     sharedEnv
	plan    Plan
	input   *inputCopier
	output  *output
	devNull *os.File

	claimed   atomic.Int64 // how many of the specs a thread has taken
	cancelled atomic.Bool  // the job is ending, so no more are started
	// results gets one result for each spec, whether it started or not.
	results chan spawnResult
}

func startSpawner(plan Plan, given inheritance, output *output) *spawner {
	s := &spawner{
		inheritance: given,
		env:         newSharedEnv(plan.Env),
		plan:        plan,
		input:       newInputCopier(plan),
		output:      output,
		results:     make(chan spawnResult, len(plan.Specs)),
	}

	s.devNull, _ = os.Open(os.DevNull) // without it, the standard input of the other ranks is closed

	processors := runtime.GOMAXPROCS(0)
	wanted := max(processors, len(plan.Specs)/processesPerThread)
	threads := min(wanted, maxSpawnThreads, len(plan.Specs))

	// A thread counts against GOMAXPROCS even while it waits for its child's exec.
	if threads > processors {
		runtime.GOMAXPROCS(threads)
	}

	for range threads {
		go s.runThread()
	}

	return s
}

// runThread starts processes until none is left. It then blocks for good, because a process gets its
// parent-death signal when the thread that started it ends.
func (s *spawner) runThread() {
	runtime.LockOSThread()
	headstart.SetTimerSlack(s.timerSlack)

	env := newEnvMerger(s.env)

	for {
		index := int(s.claimed.Add(1)) - 1
		if index >= len(s.plan.Specs) {
			select {}
		}

		pid, err := s.spawn(index, env)
		s.results <- spawnResult{index: index, pid: pid, err: err}
	}
}

// spawn starts one process, in a process group of its own, and returns its ID.
func (s *spawner) spawn(index int, env *envMerger) (int, error) {
	spec := s.plan.Specs[index]
	hasChannel := len(s.channels) > 0

	var fds descriptorTable

	if spec.readsStdin() {
		fds.set(unix.Stdin, unix.Stdin)
	} else {
		fds.set(unix.Stdin, int(s.devNull.Fd()))
	}

	if hasChannel {
		defer unix.Close(s.channels[index])
	}

	if s.cancelled.Load() {
		return 0, errCancelled
	}

	if spec.Stdin == CopiedInput {
		fd, err := s.input.open(index)
		if err != nil {
			return 0, err
		}
		defer unix.Close(fd)

		fds.set(unix.Stdin, fd)
	}

	for _, stream := range []int{unix.Stdout, unix.Stderr} {
		fd, err := s.output.open(index, stream)
		if err != nil {
			return 0, err
		}

		if fd != stream {
			defer unix.Close(fd)
		}

		fds.set(stream, fd)
	}

	if hasChannel {
		fds.set(channelFD, s.channels[index])
	}

	if hasChannel && s.plan.ChannelCopy > channelFD {
		fds.set(s.plan.ChannelCopy, s.channels[index])
	}

	fds.protect(s.descriptors)

	if len(spec.CPUs) > 0 {
		restore, err := pinThread(spec.CPUs)
		if err != nil {
			return 0, fmt.Errorf("binding to CPUs %v: %w", spec.CPUs, err)
		}
		defer restore()
	}

	pid, err := syscall.ForkExec(spec.Path, spec.Args, &syscall.ProcAttr{
		Dir:   spec.Dir,
		Env:   env.with(spec.Env),
		Files: fds,
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL},
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", spec.Path, err)
	}

	return pid, nil
}

// exitOfSpawnError returns the exit of a process that could not be started.
func exitOfSpawnError(err error) Exit {
	exit := Exit{Code: statusNotExecutable, NotStarted: explainResourceLimit(err).Error()}
	if errors.Is(err, unix.ENOENT) {
		exit.Code = statusNotFound
	}

	return exit
}
