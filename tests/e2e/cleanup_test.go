package e2e

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

// background is a gorun whose descendants can be told by a mark in their environment.
type background struct {
	*exec.Cmd
	mark, tmp string
	stderr    bytes.Buffer
}

func startGorun(t *testing.T, args ...string) *background {
	t.Helper()
	b := &background{Cmd: exec.Command(kit.Gorun(), args...), mark: "TEST_MARK=" + rand.Text(), tmp: t.TempDir()}
	b.Env = append(os.Environ(), b.mark, "GORUN_TMPDIR="+b.tmp, "CUDA_VISIBLE_DEVICES=")
	b.Stderr, b.WaitDelay, b.SysProcAttr = &b.stderr, 5*time.Second, &syscall.SysProcAttr{Setpgid: true}
	if err := b.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Process.Kill() })
	return b
}

// processes lists the marked processes whose command line holds the text.
func (b *background) processes(text string) (pids []int) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		env, _ := os.ReadFile(dir + "/environ")
		arguments, _ := os.ReadFile(dir + "/cmdline")
		if bytes.Contains(env, []byte(b.mark)) && bytes.Contains(arguments, []byte(text)) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pids = append(pids, pid)
		}
	}
	return pids
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never true: " + what)
		}
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	jobs := map[string]struct {
		args  []string
		ranks string // in the command line of the processes to wait for
		count int
	}{
		"workload": {[]string{"-n", "3", "combined", "--interposer", "optimized", "--duration", "10m"}, "__workload", 3},
		"program":  {[]string{"-n", "2", "sh", "-c", "setsid sleep 987 & (sleep 987 &); sleep 987"}, "sleep\x00987", 6},
	}
	endings := map[string]struct {
		end    func(*background) error
		status int
	}{
		"Ctrl-C":               {func(b *background) error { return syscall.Kill(-b.Process.Pid, syscall.SIGINT) }, 130},
		"SIGTERM":              {func(b *background) error { return b.Process.Signal(syscall.SIGTERM) }, 143},
		"SIGKILL":              {func(b *background) error { return b.Process.Kill() }, -1},
		"SIGKILL to the group": {func(b *background) error { return syscall.Kill(-b.Process.Pid, syscall.SIGKILL) }, -1},
		"SIGKILL to the supervisors": {func(b *background) (err error) {
			for _, pid := range b.processes("rank-supervisor") {
				err = syscall.Kill(pid, syscall.SIGKILL)
			}
			return err
		}, 1},
	}
	for jobName, job := range jobs {
		for endingName, ending := range endings {
			t.Run(jobName+"/"+endingName, func(t *testing.T) {
				b := startGorun(t, job.args...)
				eventually(t, "the ranks run", func() bool { return len(b.processes(job.ranks)) == job.count })
				time.Sleep(200 * time.Millisecond)
				if err := ending.end(b); err != nil {
					t.Fatal(err)
				}
				if _ = b.Wait(); b.ProcessState.ExitCode() != ending.status {
					t.Errorf("exit status %d, want %d: %s", b.ProcessState.ExitCode(), ending.status, &b.stderr)
				}
				eventually(t, "no process lives", func() bool { return len(b.processes("")) == 0 })
				if left, _ := os.ReadDir(b.tmp); len(left) > 0 {
					t.Errorf("left in the temporary directory: %v", left)
				}
			})
		}
	}
}

func TestASingleNodeJobListensOnLoopbackOnly(t *testing.T) {
	b := startGorun(t, "-n", "2", "allreduce", "--duration", "10m")
	eventually(t, "the ranks run", func() bool { return len(b.processes("__workload")) == 2 })
	sockets := map[string]bool{}
	for _, pid := range b.processes("") {
		fds, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
		for _, fd := range fds {
			target, _ := os.Readlink(fd)
			sockets[target] = true
		}
	}
	listeners := 0
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			const listening = "0A"
			if f := strings.Fields(line); f[3] == listening && sockets["socket:["+f[9]+"]"] {
				if listeners++; !strings.HasPrefix(f[1], "0100007F:") {
					t.Errorf("listens on %s", f[1])
				}
			}
		}
	}
	dirs, _ := filepath.Glob(b.tmp + "/*")
	if info, err := os.Stat(dirs[0]); listeners != 1 || err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("%d listeners; private directory %v, %v", listeners, info, err)
	}
	_ = b.Process.Signal(syscall.SIGTERM)
	_ = b.Wait()
}
