package e2e

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

// background is a running gorun, in a process group of its own.
type background struct {
	*exec.Cmd
	mark   string // a variable that only it and its descendants have
	tmp    string // its GORUN_TMPDIR
	stderr bytes.Buffer
}

// startGorun starts gorun, and kills it when the test ends.
func startGorun(t *testing.T, args ...string) *background {
	t.Helper()

	return newGorun(t, args...).start(t)
}

// newGorun returns a gorun whose streams and environment may still be changed.
func newGorun(t *testing.T, args ...string) *background {
	b := &background{
		Cmd:  exec.Command(kit.Gorun(), args...),
		mark: "TEST_MARK=" + rand.Text(),
		tmp:  t.TempDir(),
	}
	b.Env = append(os.Environ(), b.mark, "GORUN_TMPDIR="+b.tmp, "CUDA_VISIBLE_DEVICES=")
	b.Stderr = &b.stderr
	b.WaitDelay = 5 * time.Second
	b.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return b
}

// start starts gorun, and kills it when the test ends.
func (b *background) start(t *testing.T) *background {
	t.Helper()

	if err := b.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Process.Kill() })
	return b
}

// signal sends a signal to gorun alone.
func (b *background) signal(t *testing.T, signal syscall.Signal) {
	t.Helper()

	if err := b.Process.Signal(signal); err != nil {
		t.Fatalf("sending %v: %v", signal, err)
	}
}

// exitStatus waits for gorun to end. It returns kit.NoStatus if a signal killed it.
func (b *background) exitStatus() int {
	_ = b.Wait() // ProcessState has all that the error says
	return b.ProcessState.ExitCode()
}

// expectEnd waits for gorun to end with the status, and checks that it leaves no process and no file.
func (b *background) expectEnd(t *testing.T, want int) {
	t.Helper()

	// This is less than any of gorun's own limits on a plugin, so it is not one of those that ends it.
	overdue := time.AfterFunc(45*time.Second, func() { _ = b.Process.Kill() })
	status := b.exitStatus()

	if !overdue.Stop() || status != want {
		t.Errorf("exit status %d, want %d: %s", status, want, &b.stderr)
	}

	eventually(t, "no process lives", func() bool { return len(b.processes("")) == 0 })
	eventually(t, "the temporary directory is empty", func() bool {
		left, err := os.ReadDir(b.tmp)
		return err == nil && len(left) == 0
	})
}

// processes returns those of gorun and its descendants whose command line holds the text.
func (b *background) processes(text string) []int {
	dirs, _ := filepath.Glob("/proc/[0-9]*")

	var pids []int
	for _, dir := range dirs {
		// A process that has ended meanwhile reads as empty.
		env, _ := os.ReadFile(dir + "/environ")
		commandLine, _ := os.ReadFile(dir + "/cmdline")

		if bytes.Contains(env, []byte(b.mark)) && bytes.Contains(commandLine, []byte(text)) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pids = append(pids, pid)
		}
	}
	return pids
}

// eventually waits for a condition to hold.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()

	deadline := time.Now().Add(time.Minute)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatal("never true: " + what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// awaitFile waits for a file to exist.
func awaitFile(t *testing.T, path string) {
	t.Helper()

	eventually(t, path+" exists", func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// awaitContent waits for a file to hold exactly the text.
func awaitContent(t *testing.T, path, want string) {
	t.Helper()

	eventually(t, "the log holds "+want, func() bool {
		text, _ := os.ReadFile(path) // it may not exist yet
		return string(text) == want
	})
}

// awaitText waits for a file to contain the text.
func awaitText(t *testing.T, path, want string) {
	t.Helper()

	eventually(t, path+" contains "+want, func() bool {
		text, _ := os.ReadFile(path) // it may not exist yet
		return bytes.Contains(text, []byte(want))
	})
}

// logToFile sends gorun's standard error to a file, which can be read while it runs, and returns the path.
func (b *background) logToFile(t *testing.T) string {
	t.Helper()

	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })

	b.Stderr = file
	return file.Name()
}
