package stacks

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/launcher"
)

const (
	// Timeout bounds a node's snapshots, whatever state its ranks are in.
	Timeout = 8 * time.Second

	agentTimeout          = 1500 * time.Millisecond
	flightRecorderTimeout = 3 * time.Second

	maxChildren = 64
	// maxNativeSamples bounds the Python processes that gdb pauses, each of which has a stack unlike the others'.
	maxNativeSamples = 4
	maxParallelTools = 16
)

// Target is a rank to look at.
type Target struct {
	Rank     int
	PID      int       // 0 once it has exited
	Workload *Progress // nil for a program
}

// Collector takes snapshots of the ranks on this node, one set at a time.
type Collector struct {
	Agents *Agents
	// SwappedOffGPU, if not nil, returns the processes whose GPU memory has been moved out for another job's.
	SwappedOffGPU func() []int

	mu sync.Mutex
}

// Collect returns a snapshot of each target, and leaves every process as it found it.
func (c *Collector) Collect(ctx context.Context, targets []Target) []Rank {
	c.mu.Lock()
	defer c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()

	ranks := c.describe(targets)

	var asking sync.WaitGroup

	for _, process := range processesOf(ranks) {
		canAnswer := process.State != Stopped && process.State != Traced

		if agent := c.Agents.of(process.PID); agent != nil && canAnswer {
			asking.Go(func() { agent.ask(ctx, process) })
		}
	}

	asking.Wait()
	runInParallel(c.planTools(ctx, ranks))

	return ranks
}

// CollectStopped returns snapshots in which only the stopped Python ranks have stacks. Each of them runs for a moment,
// which may release its peers. So this is for a job that is about to be ended, after [Collector.Collect] on every node.
func (c *Collector) CollectStopped(ctx context.Context, targets []Target) []Rank {
	c.mu.Lock()
	defer c.mu.Unlock()

	ranks := c.describe(targets)

	var asking sync.WaitGroup

	for i := range ranks {
		process := &ranks[i].Process

		if agent := c.Agents.of(process.PID); agent != nil && process.State == Stopped {
			asking.Go(func() { process.Threads = agent.dumpStopped(ctx) })
		}
	}

	asking.Wait()

	return ranks
}

// describe finds each rank's processes, and what the kernel says of them.
func (c *Collector) describe(targets []Target) []Rank {
	children := launcher.ChildProcesses()
	host := launcher.Hostname()

	var swapped []int
	if c.SwappedOffGPU != nil {
		swapped = c.SwappedOffGPU()
	}

	ranks := make([]Rank, len(targets))

	for i, target := range targets {
		rank := &ranks[i]
		*rank = Rank{Rank: target.Rank, Host: host, Workload: target.Workload, Process: Process{State: Exited}}

		if target.PID == 0 {
			continue
		}

		rank.Process = describeProcess(c.skipWrappers(target.PID, children))
		if rank.State == Normal && slices.Contains(swapped, rank.PID) {
			rank.State = SwappedOffGPU
		}

		for _, pid := range descendantsOf(rank.PID, children, maxChildren) {
			rank.Children = append(rank.Children, describeProcess(pid))
		}
	}

	return ranks
}

// skipWrappers returns the process that does a rank's work, such as the Python in `bash -c 'python x.py | tee log'`.
func (c *Collector) skipWrappers(pid int, children map[int][]int) int {
	isWorker := func(pid int) bool { return c.Agents.of(pid) != nil || isPython(pid) }

	family := append([]int{pid}, descendantsOf(pid, children, maxChildren)...)

	if index := slices.IndexFunc(family, isWorker); index >= 0 {
		worker := family[index]

		// A Python may itself be a wrapper, which only waits for one other.
		for waitsForChild(worker) && len(children[worker]) == 1 && isWorker(children[worker][0]) {
			worker = children[worker][0]
		}

		return worker
	}

	if index := slices.IndexFunc(family, func(pid int) bool { return !waitsForChild(pid) }); index >= 0 {
		return family[index]
	}

	return pid
}

func processesOf(ranks []Rank) []*Process {
	var processes []*Process

	for i := range ranks {
		processes = append(processes, &ranks[i].Process)

		for j := range ranks[i].Children {
			processes = append(processes, &ranks[i].Children[j])
		}
	}

	return processes
}

// planTools returns the runs of py-spy and gdb that may add to the snapshots, the most useful first.
func (c *Collector) planTools(ctx context.Context, ranks []Rank) []func() {
	gdb, _ := exec.LookPath("gdb") // "" if there is none

	var (
		forRanks, forChildren []func()
		sampled               []string
	)

	for _, rank := range rarestFirst(ranks) {
		process := &rank.Process

		switch key := process.stack().key(); {
		case process.State == Exited:
		case len(process.Threads) == 0:
			forRanks = append(forRanks, func() { findStack(ctx, rank, gdb) })
		case gdb != "" && len(sampled) < maxNativeSamples && !slices.Contains(sampled, key) && isBlockedInC(*rank):
			sampled = append(sampled, key)
			forRanks = append(forRanks, func() {
				process.Native, _ = runGDB(ctx, gdb, *process, true) // the Python stack stands without it
			})
		}

		for i := range rank.Children {
			child := &rank.Children[i]

			if len(child.Threads) == 0 && isPython(child.PID) {
				forChildren = append(forChildren, func() { findPythonStack(ctx, child) })
			}
		}
	}

	return append(forRanks, forChildren...)
}

// rarestFirst orders ranks by how many others the kernel sees in the same place, in case there is no time for all.
func rarestFirst(ranks []Rank) []*Rank {
	placeOf := func(rank *Rank) string { return fmt.Sprint(rank.State, rank.KernelWait, rank.stack().key()) }

	var ordered []*Rank

	counts := map[string]int{}
	countOf := map[*Rank]int{}

	for i := range ranks {
		ordered = append(ordered, &ranks[i])
		counts[placeOf(&ranks[i])]++
	}

	for _, rank := range ordered {
		countOf[rank] = counts[placeOf(rank)]
	}

	slices.SortStableFunc(ordered, func(a, b *Rank) int { return cmp.Compare(countOf[a], countOf[b]) })

	return ordered
}

// isBlockedInC reports whether a Python rank is in an extension that keeps the GIL, waits for a lock, or may be MPI.
func isBlockedInC(rank Rank) bool {
	stack := rank.stack()
	isInOwnCall := len(stack) > 0 && stack[0].isApplication()
	waitsForLock := isInOwnCall && strings.Contains(rank.KernelWait, "futex")
	mayBeInMPI := isInOwnCall && strings.Contains(readProc(rank.PID, "maps"), "/mpi4py/") // which polls

	return rank.State == Normal && isPython(rank.PID) && (rank.HoldsGIL || waitsForLock || mayBeInMPI)
}

// findStack is for a rank whose agent is missing or silent.
func findStack(ctx context.Context, rank *Rank, gdb string) {
	switch {
	case isPython(rank.PID):
		findPythonStack(ctx, &rank.Process)

		// This is also all that is left of a Python that hangs while it exits.
		if len(rank.Threads) == 0 && rank.State == Normal && rank.Workload == nil && gdb != "" {
			rank.Native, _ = runGDB(ctx, gdb, rank.Process, true) // the note says what would give more
		}
	case rank.Workload != nil || rank.State == Uninterruptible || rank.State == Traced:
		// A plugin does not work on its main thread, and gdb cannot attach to the others.
	case gdb == "":
		rank.Note = "install gdb for the stacks of a program that is not Python"
	default:
		var err error

		rank.Native, err = runGDB(ctx, gdb, rank.Process, false)
		if err != nil && ctx.Err() != nil {
			rank.Note = "gdb ran out of time"
		} else if err != nil {
			rank.Note = err.Error()
		}
	}
}

func findPythonStack(ctx context.Context, process *Process) {
	pySpy := findPySpy(process.PID)

	switch {
	case pySpy == "" && process.State == Stopped:
		process.Note = "install py-spy for the stack of a stopped Python"
	case pySpy == "":
		process.Note = "Python's frames need py-spy, or --hang-timeout with gorun's PYTHONPATH left in place"
	default:
		var err error

		process.Threads, err = runPySpy(ctx, pySpy, process.PID)
		if err != nil {
			process.Note = err.Error()
		}
	}
}

// runInParallel starts the tasks in order, as many at once as there are CPUs for.
func runInParallel(tasks []func()) {
	slots := make(chan struct{}, min(runtime.GOMAXPROCS(0), maxParallelTools))

	var running sync.WaitGroup

	for _, task := range tasks {
		slots <- struct{}{}

		running.Go(func() {
			task()
			<-slots
		})
	}

	running.Wait()
}
