package launcher

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// output carries every process's output to the supervisor's own, and to log files.
type output struct {
	plan           Plan
	stdout, stderr *console       // the same if both lead to one file, so that their lines do not mix either
	queues         []*OutputQueue // one for each console
	processes      []processOutput
	// failures delivers errors in writing to the console or to a log file.
	failures chan error

	finishing atomic.Bool // every process has ended
	pumps     sync.WaitGroup

	deliveries atomic.Uint64 // pieces of output that have been passed on
	delivering atomic.Int32  // pieces that are being passed on, or wait for a slow reader

	mu        sync.Mutex // guards pipes and terminals
	pipes     []*os.File
	terminals []pseudoTerminal
}

// processOutput is what the supervisor knows about one process's output.
type processOutput struct {
	stderrTail tail
	// silentChecks counts the stall checks since the process last wrote.
	silentChecks atomic.Int32
}

func newOutput(plan Plan) *output {
	o := &output{
		plan:      plan,
		processes: make([]processOutput, len(plan.Specs)),
		failures:  make(chan error, 2), // room for one from each console
	}

	o.stdout = o.newConsole(os.Stdout)
	o.stderr = o.stdout

	if !isSameFile(os.Stdout, os.Stderr) {
		o.stderr = o.newConsole(os.Stderr)
	}

	return o
}

// newConsole returns a console on which a slow reader slows the processes, as it would without a supervisor.
func (o *output) newConsole(file *os.File) *console {
	queue := newOutputQueue(file, waitForRoom, o.reportError)
	o.queues = append(o.queues, queue)

	return &console{writer: queue}
}

// stopBlocking lets the pumps go on, and so the log files fill, whatever the console's reader does.
func (o *output) stopBlocking(policy whenFull) {
	for _, queue := range o.queues {
		queue.stopBlocking(policy)
	}
}

// open returns the descriptor that a process gets as its stream, [unix.Stdout] or [unix.Stderr].
// That is a new pipe or pseudo-terminal, which the caller must close, or else the supervisor's own stream.
func (o *output) open(index, stream int) (int, error) {
	route, destination := o.plan.Specs[index].Stdout, o.stdout
	if stream == unix.Stderr {
		route, destination = o.plan.Specs[index].Stderr, o.stderr
	}

	// The log file exists even if nothing is written.
	if route.File != "" {
		if err := appendToFile(route.File, nil); err != nil {
			return 0, err
		}
	}

	if o.canWriteDirectly(stream, route) {
		return stream, nil
	}

	readEnd, writeEnd, err := o.newPipeOrTerminal(stream, route)
	if err != nil {
		return 0, err
	}

	o.mu.Lock()
	o.pipes = append(o.pipes, readEnd)
	o.mu.Unlock()

	p := &pump{
		output:   o,
		process:  &o.processes[index],
		isStderr: stream == unix.Stderr,
		route:    route,
		pipe:     readEnd,
		filter:   newLineFilter(route),
		lines:    &lineWriter{console: destination, tag: route.Tag, unbuffered: len(o.plan.Specs) == 1},
	}
	o.pumps.Go(p.run)

	return writeEnd, nil
}

// canWriteDirectly reports whether a stream needs no pipe. A lone process mixes with nobody, so it
// keeps its terminal, and the order between its two streams. Its standard error otherwise goes
// through a pipe, to be quoted if it fails.
func (o *output) canWriteDirectly(stream int, route Route) bool {
	needsPipe := len(o.plan.Specs) > 1 || route != (Route{}) || o.plan.Stall != 0 || o.plan.PipeAlways
	if needsPipe {
		return false
	}

	return stream == unix.Stdout || (o.stdout == o.stderr && isTerminal(stream))
}

// lostDirectReader reports whether a process writes straight to a standard output that nobody reads any
// more. The supervisor never writes there, so it cannot learn this from an error of its own.
func (o *output) lostDirectReader(index int) bool {
	if !o.canWriteDirectly(unix.Stdout, o.plan.Specs[index].Stdout) {
		return false
	}

	// A pipe with no reader gives POLLERR, and a socket POLLHUP.
	stdout := []unix.PollFd{{Fd: int32(unix.Stdout)}}
	_, err := unix.Poll(stdout, 0)

	return err == nil && stdout[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// reportError passes an error to the supervisor, unless earlier ones are still waiting for it.
func (o *output) reportError(err error) {
	select {
	case o.failures <- err:
	default:
	}
}

// finish tells the pumps that every process has ended. logged is closed once all that the processes wrote
// is in the log files, and shown once the console has taken it too.
func (o *output) finish() (logged, shown <-chan struct{}) {
	o.finishing.Store(true)
	o.stopBlocking(growQueue)

	o.mu.Lock()
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Now()) // wakes its pump; most are closed by now
	}
	o.mu.Unlock()

	pumped := make(chan struct{})
	flushed := make(chan struct{})

	go func() {
		o.pumps.Wait()
		close(pumped)

		for _, queue := range o.queues {
			_ = queue.Flush(context.Background()) // an error has gone to o.failures
		}

		close(flushed)
	}()

	return pumped, flushed
}

// newPipe returns a pipe whose read end supports deadlines, and whose write end blocks, as a child expects.
func newPipe() (readEnd *os.File, writeEnd int, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, os.NewSyscallError("pipe", err)
	}

	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, 0, os.NewSyscallError("fcntl", err)
	}

	return os.NewFile(uintptr(fds[0]), "output"), fds[1], nil
}

func isSameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()

	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)

	return err == nil
}
