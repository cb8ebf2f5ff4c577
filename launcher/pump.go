package launcher

import (
	"errors"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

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
	readLate int // bytes read since every process ended
}

const (
	readSize = 64 << 10
	// maxPipeSize is the most that a pipe holds, unless root has raised fs.pipe-max-size.
	maxPipeSize = 1 << 20
)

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

	for p.readLate <= maxPipeSize {
		isLate := p.output.finishing.Load()
		n, err := unix.Read(int(fd), buffer[:])

		switch {
		case n > 0:
			p.deliver(buffer[:n])
			readSome = true

			if isLate {
				p.readLate += n
			}
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			return readSome
		default:
			p.atEOF = true
			return true
		}
	}

	return true // the writer is a process outside the job, which may never stop
}

func (p *pump) deliver(data []byte) {
	// A process that waits for a slow reader has not stalled, however long that takes.
	p.process.silentChecks.Store(math.MinInt32)
	defer p.process.silentChecks.Store(0)

	p.output.delivering.Add(1)
	defer p.output.delivering.Add(-1)

	p.output.deliveries.Add(1)

	if p.isStderr {
		p.process.stderrTail.write(data)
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

	// The console comes last, because only it can block.
	if !p.route.Hidden {
		p.lines.write(data)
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
