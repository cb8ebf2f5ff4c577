package launcher

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// guardDelay keeps the guard out of the way of a job's start. A short job never needs one.
const guardDelay = 50 * time.Millisecond

// guardScript waits for the end of its input, which comes when the directory's owner dies. The signals
// that it ignores are those that a scheduler sends to every process of a job.
const guardScript = `trap '' HUP INT QUIT TERM USR1 USR2; read _; exec rm -rf -- "$SCRATCH"`

// Guard has the directory removed even if this process is killed while it runs no job: while it waits
// for other nodes, say, or between attempts. (During a job, the supervisor does that.) A shell that
// sleeps until [Scratch.Close] does the work. Where there is no /bin/sh, there is no guard.
func (s *Scratch) Guard() {
	s.guard = &scratchGuard{dir: s.Dir}
	time.AfterFunc(guardDelay, s.guard.start)
}

type scratchGuard struct {
	dir string

	mu      sync.Mutex
	stopped bool
	shell   *exec.Cmd      // nil unless it has been started
	input   io.WriteCloser // kept open, and never written
}

func (g *scratchGuard) start() {
	g.mu.Lock()
	defer g.mu.Unlock()

	if g.stopped {
		return
	}

	shell := exec.Command("/bin/sh", "-c", guardScript)
	shell.Dir = "/"
	shell.Env = []string{"SCRATCH=" + g.dir, "PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	// In a group of its own, it survives a SIGKILL of ours. In our session, killOrphans spares it.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}

	input, err := shell.StdinPipe()
	if err != nil {
		return
	}

	if err := shell.Start(); err != nil {
		return
	}

	g.shell = shell
	g.input = input
}

func (g *scratchGuard) stop() {
	g.mu.Lock()
	defer g.mu.Unlock()

	if g.shell != nil && !g.stopped {
		_ = g.shell.Process.Kill()
		_ = g.shell.Wait() // it says only that the shell was killed
	}

	g.stopped = true
}
