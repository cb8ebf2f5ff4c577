//go:build peers

package peers

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
	"github.com/gorun/gorun/tests/netlab"
)

// In these tests the user's gorun runs on node0, and reaches the others through a real ssh and sshd.

func startLab(t *testing.T, hosts int) *netlab.Lab {
	lab, err := netlab.Start(hosts)
	check(t, err)
	t.Cleanup(lab.Close)
	return lab
}

func gorunIn(lab *netlab.Lab, args ...string) []string {
	return lab.On(0, append([]string{kit.Gorun()}, args...)...)
}

// awaitProcesses waits until the processes of each of the hosts satisfy the condition.
func awaitProcesses(t *testing.T, lab *netlab.Lab, hosts []int, holds func(commands []string) bool) {
	t.Helper()

	deadline := time.Now().Add(time.Minute)
	for _, host := range hosts {
		for !holds(lab.Processes(host)) {
			if time.Now().After(deadline) {
				t.Fatalf("%s runs %q", netlab.Name(host), lab.Processes(host))
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func isIdle(commands []string) bool { return len(commands) == 0 }

func TestJobsOverSSH(t *testing.T) {
	t.Parallel()

	lab := startLab(t, 3)

	t.Run("the command arrives intact", func(t *testing.T) {
		const script = `echo "$RANK $(hostname) $MASTER_ADDR $(pwd) [$1] [$CHOSEN] [$OTHER]"`
		const awkward = "it's \"a\"  $b;\\ \xff"

		check(t, os.WriteFile(filepath.Join(lab.Dir, ".bashrc"), []byte("printf 'Welcome!'\n"), 0o644))

		output := kit.Run([]string{"CHOSEN=" + awkward, "OTHER=1"},
			gorunIn(lab, "-H", "node1,root@node2", "-x", "CHOSEN", "sh", "-c", script, "sh", awkward)...)

		rest := " " + netlab.Address(1) + " " + lab.Dir + " [" + awkward + "] [" + awkward + "] []\n"
		want := []string{"0 node1" + rest, "1 node2" + rest}
		if output.Status != 0 || output.Stderr != "" || !slices.Equal(sortedLines(output.Stdout), want) {
			t.Errorf("got %+v, want %q", output, want)
		}
	})

	t.Run("MPI, with this machine as the first host", func(t *testing.T) {
		program := buildAllReduce(t, "mpicc.mpich")

		// As in TestMPICHAcrossNodes.
		expectOneJobOfFour(t, kit.Run([]string{"UCX_TLS=posix,self"},
			gorunIn(lab, "-H", "localhost,node1:2,node2", "--timeout", "60s", program)...))
	})

	t.Run("a wrong address for the first host", func(t *testing.T) {
		output := kit.Run(nil, gorunIn(lab, "-H", "node1,node2", "--master-addr", "127.0.0.1", "true")...)
		expectOutput(t, output, 1, "on node2: cannot reach the first host", "--master-addr")
	})

	t.Run("an unknown host, and a refused login", func(t *testing.T) {
		expectOutput(t, kit.Run(nil, gorunIn(lab, "-H", "node1,nowhere", "true")...), 1,
			"cannot start nowhere: ssh: Could not resolve hostname")
		expectOutput(t, kit.Run(nil, gorunIn(lab, "-H", "no-such-user@node1", "true")...), 1, "Permission denied")
	})

	t.Run("a host without the directory", func(t *testing.T) {
		own := filepath.Join(lab.Dir, "own")
		succeed(t, lab.On(0, "sh", "-c", "mkdir own && mount -t tmpfs none own && mkdir own/dir")...)

		inOwn := []string{"env", "-C", own + "/dir", kit.Gorun(), "-H", "node1"}
		expectOutput(t, kit.Run(nil, lab.On(0, append(inOwn, "pwd")...)...), 2, "on node1: chdir", "-wdir")

		if got := succeed(t, lab.On(0, append(inOwn, "-wdir", "/usr", "pwd")...)...); got != "/usr\n" {
			t.Errorf("the rank is in %q", got)
		}
	})

	t.Run("a host without gorun", func(t *testing.T) {
		succeed(t, lab.On(2, "mount", "-t", "tmpfs", "none", filepath.Dir(kit.Gorun()))...)

		output := kit.Run(nil, gorunIn(lab, "-H", "node1,node2", "true")...)
		expectOutput(t, output, 2, "cannot start node2: it has no gorun")
	})

	awaitProcesses(t, lab, []int{0, 1, 2}, isIdle)
}

func TestNothingIsLeftAfterSSHIsLost(t *testing.T) {
	t.Parallel()

	for name, c := range map[string]struct {
		fault    func(*netlab.Lab, *exec.Cmd) error
		status   int
		onStderr string
	}{
		"gorun is killed": {
			fault:  func(_ *netlab.Lab, gorun *exec.Cmd) error { return gorun.Process.Kill() },
			status: kit.NoStatus,
		},
		"the user's machine is cut off": {
			fault:    func(lab *netlab.Lab, _ *exec.Cmd) error { return lab.Unplug(0) },
			status:   1,
			onStderr: ": nothing heard for 15s",
		},
		"a host is cut off": {
			fault:    func(lab *netlab.Lab, _ *exec.Cmd) error { return lab.Unplug(2) },
			status:   1,
			onStderr: "node2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			lab := startLab(t, 3)
			argv := gorunIn(lab, "-H", "node1,node2", "sh", "-c", "setsid sleep 987 & sleep 988")

			var stderr strings.Builder
			gorun := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
			gorun.Stderr = &stderr
			check(t, gorun.Start())

			awaitProcesses(t, lab, []int{1, 2}, func(commands []string) bool {
				return slices.Contains(commands, "sleep 987") && slices.Contains(commands, "sleep 988")
			})
			check(t, c.fault(lab, gorun))
			awaitProcesses(t, lab, []int{0, 1, 2}, isIdle)

			_ = gorun.Wait() // ProcessState has all that the error says
			output := kit.Output{Status: gorun.ProcessState.ExitCode(), Stderr: stderr.String()}
			expectOutput(t, output, c.status, c.onStderr)
		})
	}
}

// With two hosts in each rack, a ring crosses the link four times if they alternate, and twice if they do not.
func TestTopologyOrderHalvesTheTrafficBetweenRacks(t *testing.T) {
	t.Parallel()

	lab := startLab(t, 4)

	traffic := func(order string) float64 {
		before, err := lab.UplinkBytes()
		check(t, err)

		_, err = lab.RingAllReduce(order, 8, 1)
		check(t, err)

		after, err := lab.UplinkBytes()
		check(t, err)
		return after - before
	}

	if given, ordered := traffic("given"), traffic("topology"); given < 1.8*ordered {
		t.Errorf("%.0f bytes crossed in the given order, and %.0f in topology order", given, ordered)
	}
}

func TestABreakpointOnAnotherHostGetsWhatIsTyped(t *testing.T) {
	lab := startLab(t, 3)
	command := gorunIn(lab, "-H", "node1,node2:2", debuggedPath())

	// The command is too long to type.
	script := filepath.Join(lab.Dir, "debug")
	check(t, os.WriteFile(script, []byte(launcher.Quote(command...)+"; echo status $?"), 0o644))

	terminal := newPane(t)
	terminal.press(t, "sh "+script, "Enter")
	terminal.await(t, "(Pdb)")

	terminal.press(t, "p answer * 117", "Enter")
	terminal.await(t, "702")

	terminal.press(t, "c", "Enter")
	terminal.await(t, "rank 1 went on")
	terminal.await(t, "status 0")
}
