package launcher

import (
	"errors"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// output carries every process's output to the supervisor's own, and to log files.
type output struct {
	plan           Plan
	stdout, stderr *console // the same if both lead to one file, so that their lines do not mix either
	processes      []processOutput
	// failures delivers errors in writing to the console or to a log file.
	failures chan error

	finishing atomic.Bool // every process has ended
	pumps     sync.WaitGroup

	mu    sync.Mutex // guards pipes
	pipes []*os.File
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

	o.stdout = &console{writer: os.Stdout, onError: o.reportError}
	o.stderr = o.stdout

	if !isSameFile(os.Stdout, os.Stderr) {
		o.stderr = &console{writer: os.Stderr, onError: o.reportError}
	}

	return o
}

// open returns the descriptor that a process gets as its stream, [unix.Stdout] or [unix.Stderr].
// That is a new pipe, which the caller must close, or else the supervisor's own stream.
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

	readEnd, writeEnd, err := newPipe()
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
	needsPipe := len(o.plan.Specs) > 1 || route != (Route{}) || o.plan.Stall != 0
	if needsPipe {
		return false
	}

	return stream == unix.Stdout || (o.stdout == o.stderr && isTerminal(stream))
}

// reportError passes an error to the supervisor, unless earlier ones are still waiting for it.
func (o *output) reportError(err error) {
	select {
	case o.failures <- err:
	default:
	}
}

// finish tells the pumps that every process has ended. The channel is closed once all that the
// processes wrote has been passed on.
func (o *output) finish() <-chan struct{} {
	o.finishing.Store(true)

	o.mu.Lock()
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Now()) // wakes its pump; most are closed by now
	}
	o.mu.Unlock()

	flushed := make(chan struct{})

	go func() {
		o.pumps.Wait()
		close(flushed)
	}()

	return flushed
}

// pump copies one stream of one process from its pipe to wherever its route leads.
type pump struct {
	output   *output
	process  *processOutput
	isStderr bool
	route    Route
	pipe     *os.File
	lines    *lineWriter
	filter   *lineFilter // nil if the route has none
	atEOF    bool
}

const readSize = 64 << 10

// readBuffers are borrowed only while there is something to read, so quiet ranks cost no memory.
var readBuffers = sync.Pool{New: func() any { return new([readSize]byte) }}

func (p *pump) run() {
	defer p.pipe.Close()
	defer p.lines.flush()
	defer p.flushFilter()

	raw, err := p.pipe.SyscallConn()
	if err != nil {
		return
	}

	drainNow := func() { _ = raw.Control(func(fd uintptr) { p.drain(fd) }) }

	for !p.atEOF {
		_ = p.pipe.SetReadDeadline(p.lines.partialDeadline()) // fails only on a closed file

		if p.output.finishing.Load() {
			// The end of the file may never come, if a process passed its pipe to one outside the job.
			drainNow()
			return
		}

		if err := raw.Read(p.drain); err != nil {
			// The deadline may have passed because the supervisor was slow, and the line's end be in the pipe.
			drainNow()
			p.lines.showPartialIfDue()
		}
	}
}

// drain reads until the pipe is empty. It returns false if there was nothing to read yet.
func (p *pump) drain(fd uintptr) bool {
	buffer := readBuffers.Get().(*[readSize]byte)
	defer readBuffers.Put(buffer)

	readSome := false

	for {
		n, err := unix.Read(int(fd), buffer[:])

		switch {
		case n > 0:
			p.deliver(buffer[:n])
			readSome = true
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			return readSome
		default:
			p.atEOF = true
			return true
		}
	}
}

func (p *pump) deliver(data []byte) {
	// A process that waits for a slow reader has not stalled, however long that takes.
	p.process.silentChecks.Store(math.MinInt32)
	defer p.process.silentChecks.Store(0)

	if p.isStderr {
		p.process.stderrTail.write(data)
	}

	if !p.route.Hidden {
		p.lines.write(data)
	}

	if p.route.File != "" {
		if err := appendToFile(p.route.File, data); err != nil {
			p.output.reportError(err)
		}
	}

	if p.filter != nil {
		if err := p.filter.write(data); err != nil {
			p.output.reportError(err)
		}
	}
}

func (p *pump) flushFilter() {
	if p.filter == nil {
		return
	}

	if err := p.filter.flush(); err != nil {
		p.output.reportError(err)
	}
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

// appendToFile opens the file anew for each write: the log files and pipes of 256 ranks would not
// fit in the usual limit of 1024 descriptors.
func appendToFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}

	_, err = file.Write(data)

	return errors.Join(err, file.Close())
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
