package launcher

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxSpawnThreads lets some processes start while others wait in exec.
const maxSpawnThreads = 4

var errCancelled = errors.New("the job had already ended")

type spawned struct {
	index, pid int
	err        error
}

// spawner starts the plan's processes, and reports each on results, started or not.
type spawner struct {
	plan        Plan
	hasChannels bool
	output      *output
	nothing     *os.File
	next        atomic.Int64
	cancelled   atomic.Bool
	results     chan spawned
}

func startSpawning(plan Plan, hasChannels bool, output *output) *spawner {
	s := &spawner{plan: plan, hasChannels: hasChannels, output: output, results: make(chan spawned, len(plan.Specs))}
	s.nothing, _ = os.Open(os.DevNull) // without one, the other ranks' input is closed
	for index := 0; hasChannels && index < len(plan.Specs); index++ {
		unix.CloseOnExec(channelFD(index))
	}
	for range min(maxSpawnThreads, len(plan.Specs)) {
		go s.work()
	}
	return s
}

func channelFD(index int) int { return controlFD + 1 + index }

func (s *spawner) work() {
	// The parent-death signal fires when the spawning thread ends, so this one never does.
	runtime.LockOSThread()
	for index := int(s.next.Add(1)) - 1; index < len(s.plan.Specs); index = int(s.next.Add(1)) - 1 {
		pid, err := s.spawn(index)
		s.results <- spawned{index, pid, err}
	}
	select {}
}

func (s *spawner) spawn(index int) (int, error) {
	spec := s.plan.Specs[index]
	fds := []uintptr{s.nothing.Fd(), 1, 2}
	if spec.Rank == 0 {
		fds[0] = 0
	}
	if s.hasChannels {
		fds = append(fds, uintptr(channelFD(index)))
		defer unix.Close(channelFD(index))
	}
	if s.cancelled.Load() {
		return 0, errCancelled
	}
	for _, stream := range []int{1, 2} {
		fd, err := s.output.open(index, stream)
		if err != nil {
			return 0, err
		}
		if fds[stream] = uintptr(fd); fd != stream {
			defer unix.Close(fd)
		}
	}
	if len(spec.CPUs) > 0 {
		restore, err := pinThread(spec.CPUs)
		if err != nil {
			return 0, fmt.Errorf("binding to CPUs %v: %w", spec.CPUs, err)
		}
		defer restore()
	}
	pid, err := syscall.ForkExec(spec.Path, spec.Args, &syscall.ProcAttr{
		Env:   MergeEnv(s.plan.Env, spec.Env),
		Files: fds,
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL},
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", spec.Path, err)
	}
	return pid, nil
}
