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

const (
	readSize = 64 << 10
	// partialLineDelay is how long the start of a line waits for its end. After that it is taken
	// for a prompt or a progress bar, and shown.
	partialLineDelay = 200 * time.Millisecond
)

// Buffers are borrowed only while there is something to read, so quiet ranks cost no memory.
var buffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// output carries the processes' output to the supervisor's own.
type output struct {
	plan      Plan
	sinks     [3]*sink // by descriptor
	failed    chan error
	finishing atomic.Bool
	pumps     sync.WaitGroup
	silence   []atomic.Int32 // by process: the ticks since it last wrote

	mu    sync.Mutex
	pipes []*os.File
	tails map[int]*tail
}

func newOutput(plan Plan) *output {
	o := &output{plan: plan, failed: make(chan error, 2), tails: map[int]*tail{}, silence: make([]atomic.Int32, len(plan.Specs))}
	o.sinks[1] = &sink{writer: os.Stdout, fail: o.fail}
	o.sinks[2] = &sink{writer: os.Stderr, fail: o.fail}
	stdout, errOut := os.Stdout.Stat()
	stderr, errErr := os.Stderr.Stat()
	if errOut == nil && errErr == nil && os.SameFile(stdout, stderr) {
		o.sinks[2] = o.sinks[1] // lines must not mix across the two either
	}
	return o
}

// open returns the descriptor for a process's stream 1 or 2, which the caller closes unless it is the stream itself.
func (o *output) open(index, stream int) (int, error) {
	route := o.plan.Specs[index].Stdout
	if stream == 2 {
		route = o.plan.Specs[index].Stderr
	}
	if route.File != "" { // there even if nothing is written
		if err := appendTo(route.File, nil); err != nil {
			return 0, err
		}
	}
	// A lone process mixes with nobody. It keeps its terminal, and the order between its two streams.
	if len(o.plan.Specs) == 1 && route == (Route{}) && o.plan.Stall == 0 && (stream == 1 || (o.sinks[1] == o.sinks[2] && isTerminal(stream))) {
		return stream, nil
	}
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return 0, os.NewSyscallError("pipe", err)
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return 0, os.NewSyscallError("fcntl", err)
	}
	pipe := os.NewFile(uintptr(fds[0]), "output")
	lines := &lineWriter{sink: o.sinks[stream], tag: route.Tag, alone: len(o.plan.Specs) == 1}
	var last *tail
	o.mu.Lock()
	o.pipes = append(o.pipes, pipe)
	if stream == 2 {
		last = new(tail)
		o.tails[index] = last
	}
	o.mu.Unlock()
	o.pumps.Go(func() {
		o.pump(pipe, lines, func(data []byte) {
			// Waiting for a slow reader is not silence.
			o.silence[index].Store(math.MinInt32)
			defer o.silence[index].Store(0)
			if last.write(data); !route.Hidden {
				lines.write(data)
			}
			if route.File != "" {
				o.fail(appendTo(route.File, data))
			}
		})
	})
	return fds[1], nil
}

// appendTo opens the file for each write, since 256 ranks' files and pipes would not fit in 1024 descriptors.
func appendTo(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// fail reports an error in writing, unless one is waiting to be heard already.
func (o *output) fail(err error) {
	if err == nil {
		return
	}
	select {
	case o.failed <- err:
	default:
	}
}

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

func (o *output) pump(pipe *os.File, lines *lineWriter, deliver func([]byte)) {
	defer pipe.Close()
	defer lines.flush()
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	ended := false
	// drain reads until the pipe is empty, and says whether it read anything.
	drain := func(fd uintptr) (progressed bool) {
		buffer := buffers.Get().(*[readSize]byte)
		defer buffers.Put(buffer)
		for {
			n, err := unix.Read(int(fd), buffer[:])
			if n > 0 {
				deliver(buffer[:n])
				progressed = true
			} else if !errors.Is(err, unix.EINTR) {
				ended = !errors.Is(err, unix.EAGAIN)
				return progressed || ended
			}
		}
	}
	for !ended {
		_ = pipe.SetReadDeadline(lines.showBy()) // fails only on a closed file
		if o.finishing.Load() {
			// Every writer is dead, unless one passed its pipe to a stranger: take what is there.
			_ = raw.Control(func(fd uintptr) { drain(fd) })
			return
		}
		if raw.Read(drain) != nil {
			// The delay may have passed while this process, not the writer, was held up.
			_ = raw.Control(func(fd uintptr) { drain(fd) })
			lines.flushIfDue()
		}
	}
}

// finish returns a channel that is closed once all that was written has been passed on.
func (o *output) finish() <-chan struct{} {
	o.finishing.Store(true)
	o.mu.Lock()
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Now()) // most are closed by now
	}
	o.mu.Unlock()
	flushed := make(chan struct{})
	go func() {
		o.pumps.Wait()
		close(flushed)
	}()
	return flushed
}

func (o *output) lastStderr(index int) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.tails[index].lines()
}
