package trial

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/launcher"
)

// followInterval is how often a log is read for more.
const followInterval = 20 * time.Millisecond

// errStopped ends a program that has run for as long as it was needed.
var errStopped = errors.New("it was stopped")

// Background is a program that runs beside a group's other trials until it is stopped. It is for one node.
type Background struct {
	*Trial

	log   *os.File
	stop  context.CancelCauseFunc
	ended chan struct{}

	// These may be read once it has ended.
	err      error
	evidence interpose.Evidence
}

// StartProgram starts a program, which prints to an empty log. The caller must wait for it.
func (g *Group) StartProgram(ctx context.Context, variant *Variant, log *os.File) *Background {
	t := g.add(ctx, variant, log)
	running, stop := context.WithCancelCause(t.ctx)
	b := &Background{Trial: t, log: log, stop: stop, ended: make(chan struct{})}

	request := t.programRequest()
	request.Env = append(request.Env, "PYTHONUNBUFFERED=1") // so that AwaitOutput sees a line when it is printed

	go func() {
		defer close(b.ended)

		outcome, err := g.engine.node.RunProgram(running, request, launcher.Files{Stdout: log, Stderr: log})
		b.evidence = outcome.Evidence

		if !errors.Is(context.Cause(running), errStopped) {
			b.err = cmp.Or(err, errors.New("it ended too soon; it must run until it is stopped"))
		}
	}()

	return b
}

// Ended is closed when the program has ended, for any reason.
func (b *Background) Ended() <-chan struct{} {
	return b.ended
}

// Stop asks the program to end. Any goroutine may call it.
func (b *Background) Stop() {
	b.stop(errStopped)
}

// Wait waits for the program's end, which is an error unless it was stopped.
func (b *Background) Wait() error {
	<-b.ended

	b.Fail(b.err)
	b.recordEvidence([]interpose.Evidence{b.evidence})

	return b.Err
}

// AwaitOutput waits until the program prints a line that matches, for at most its Timeout.
func (b *Background) AwaitOutput(pattern *regexp.Regexp) error {
	lines := bufio.NewScanner(&follower{log: b.log, ended: b.ended, overdue: time.After(b.Program.Timeout)})
	lines.Buffer(nil, 2*maxMetricLine)
	lines.Split(splitOutputLines)

	for lines.Scan() {
		if pattern.MatchString(withoutEscapes(lines.Text())) {
			return nil
		}
	}

	if errors.Is(lines.Err(), os.ErrDeadlineExceeded) {
		return fmt.Errorf("no line of its output matched %s in %s", pattern, b.Program.Timeout)
	}

	return cmp.Or(lines.Err(), b.Wait())
}

// follower reads a log as `tail -f` does, until its writer has ended.
type follower struct {
	log     *os.File
	offset  int64
	ended   <-chan struct{}
	overdue <-chan time.Time
}

func (f *follower) Read(data []byte) (int, error) {
	for {
		select {
		case <-f.ended:
			return 0, io.EOF
		case <-f.overdue:
			return 0, os.ErrDeadlineExceeded
		default:
		}

		n, err := f.log.ReadAt(data, f.offset)
		f.offset += int64(n)

		if n > 0 {
			return n, nil
		}

		if !errors.Is(err, io.EOF) {
			return 0, err
		}

		time.Sleep(followInterval)
	}
}
