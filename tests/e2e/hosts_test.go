package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// onTwoHosts returns the flags that start two hosts, which are both this machine. As with ssh, the remote command is
// not the child of gorun, and does not die with it.
func onTwoHosts(t *testing.T, args ...string) []string {
	const script = "#!/bin/sh\nsetsid --fork --wait sh -c \"$2\"\n"

	rsh := filepath.Join(t.TempDir(), "rsh")
	if err := os.WriteFile(rsh, []byte(script), 0o644); err != nil {
		t.Fatal(err)
	}
	return append([]string{"--rsh", "sh " + rsh, "-H", "a,b"}, args...)
}

func TestNothingIsLeftOnAnyHost(t *testing.T) {
	t.Parallel()

	killOne := func(text string) func(*background) error {
		return func(b *background) error { return syscall.Kill(slices.Max(b.processes(text)), syscall.SIGKILL) }
	}

	for name, ending := range map[string]jobEnding{
		"Ctrl-C":            {signalGroup(syscall.SIGINT), 130},
		"SIGHUP":            {signalGorun(syscall.SIGHUP), 129},
		"SIGKILL":           {signalGorun(syscall.SIGKILL), kit.NoStatus},
		"one agent is lost": {killOne("\x00--version\x00__agent"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			// A lost host must end a job that would otherwise wait for its replacement.
			job := endlessJobs["program"]
			gorun := startGorun(t, onTwoHosts(t, append([]string{"--max-restarts", "3"}, job.args...)...)...)
			eventually(t, "the ranks run", func() bool { return len(gorun.processes(job.text)) == job.count })

			if err := ending.end(gorun); err != nil {
				t.Fatal(err)
			}
			gorun.expectEnd(t, ending.status)
		})
	}
}

func TestSignalsReachEveryHost(t *testing.T) {
	t.Parallel()

	const script = `
		for signal in USR1 INT; do trap "echo $signal >>$0/$RANK" $signal; done
		sleep 987 &
		echo ready >$0/$RANK
		while :; do wait; sleep 0.1; done`

	dir := t.TempDir()
	gorun := startGorun(t, onTwoHosts(t, "--shutdown-timeout", "10m", "sh", "-c", script, dir)...)

	expectLogs := func(want string) {
		awaitContent(t, filepath.Join(dir, "0"), want)
		awaitContent(t, filepath.Join(dir, "1"), want)
	}
	countStopped := func() int {
		return len(slices.DeleteFunc(gorun.processes(script), func(pid int) bool {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have ended
			return !strings.Contains(string(status), "(stopped)")
		}))
	}

	expectLogs("ready\n")

	gorun.signal(t, syscall.SIGTSTP)
	eventually(t, "gorun and both ranks are stopped", func() bool { return countStopped() >= 3 })
	gorun.signal(t, syscall.SIGCONT)

	gorun.signal(t, syscall.SIGUSR1)
	expectLogs("ready\nUSR1\n")

	gorun.signal(t, syscall.SIGINT)
	expectLogs("ready\nUSR1\nINT\n")

	gorun.signal(t, syscall.SIGINT)
	gorun.expectEnd(t, 130)
}

func TestAStuckReaderCannotKeepAJobOnHostsAlive(t *testing.T) {
	t.Parallel()

	unread, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer stdout.Close()

	gorun := newGorun(t, onTwoHosts(t, "--timeout", "2s", "yes")...)
	gorun.Stdout = stdout
	gorun.start(t).expectEnd(t, 124)
}
