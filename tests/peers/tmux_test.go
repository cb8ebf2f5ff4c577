//go:build peers

package peers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

// pane is the socket of a tmux server whose one pane runs a shell.
type pane string

func newPane(t *testing.T) pane {
	p := pane(filepath.Join(t.TempDir(), "tmux"))

	succeed(t, p.tmux("-f", os.DevNull, "new-session", "-d", "-x", "100", "-y", "50",
		"env", "-u", "PYTHONUNBUFFERED", "GLOO_SOCKET_IFNAME=lo", "PS1=ready>", "sh")...)
	t.Cleanup(func() { kit.Run(nil, p.tmux("kill-server")...) })
	p.await(t, "ready>")

	return p
}

func (p pane) tmux(args ...string) []string {
	return append([]string{"tmux", "-S", string(p)}, args...)
}

// press types text, or keys by tmux's names for them.
func (p pane) press(t *testing.T, keys ...string) {
	t.Helper()
	succeed(t, p.tmux(append([]string{"send-keys"}, keys...)...)...)
}

func (p pane) await(t *testing.T, text string) {
	t.Helper()
	await(t, text, p.tmux("capture-pane", "-p", "-J")...)
}

// gorun types a command, after which the shell prints its status and the terminal's modes.
func (p pane) gorun(t *testing.T, args ...string) {
	t.Helper()
	p.press(t, launcher.Quote(kit.Gorun())+" "+launcher.Quote(args...)+"; echo status $?; stty -a", "Enter")
}

func debuggedPath() string { return testdata("debugged.py") }

func TestAnyRankCanBeDebuggedWithLineEditing(t *testing.T) {
	t.Parallel()

	terminal := newPane(t)
	terminal.gorun(t, "-n", "3", debuggedPath())
	terminal.await(t, "rank 2 went on")
	terminal.await(t, "rank 0 went on")
	terminal.await(t, "(Pdb)")

	terminal.press(t, "p answer * 117", "Enter")
	terminal.await(t, "702")

	// Only readline has a history, and moves within a line.
	terminal.press(t, "Up", "Left", "Left", "Left", "9", "Enter")
	terminal.await(t, "54702")

	terminal.press(t, "c", "Enter")
	terminal.await(t, "rank 1 went on")
	terminal.await(t, "status 0")
}

func TestTorchsBreakpointWorksOnATerminal(t *testing.T) {
	t.Parallel()

	terminal := newPane(t)
	terminal.gorun(t, "-n", "2", "--tag-output", debuggedPath(), "torch")
	terminal.await(t, ":1] (Pdb)")

	terminal.press(t, "p 6000 + 789", "Enter")
	terminal.await(t, "6789")

	terminal.press(t, "c", "Enter")
	terminal.await(t, "status 0")
}

func TestAJobThatIsKilledAtAPromptLeavesTheTerminalUsable(t *testing.T) {
	t.Parallel()

	terminal := newPane(t)
	terminal.gorun(t, "-n", "2", "--shutdown-timeout", "0", debuggedPath())
	terminal.await(t, "(Pdb)")

	terminal.press(t, "C-c")
	terminal.await(t, "status 130")
	terminal.await(t, " icanon iexten echo ")
}

func TestAWrappedPythonsProgressBarIsLiveAndTagged(t *testing.T) {
	t.Parallel()

	const script = `import os, signal
print("\r10%", end="")
print("\r20% of", os.get_terminal_size().columns < 100, end="")
signal.pause()`

	terminal := newPane(t)
	terminal.gorun(t, "--tag-output", "env", torchTool(t, "python"), "-c", script)
	terminal.await(t, ":0] 20% of True")
}

func TestPipedInputIsRankZerosUntilAnotherRankStartsADebugger(t *testing.T) {
	t.Parallel()

	const reader = `import os, sys; print(os.environ["RANK"], repr(sys.stdin.read()), os.environ["PYTHONPATH"])`

	piped := func(input string, args ...string) kit.Output {
		command := "printf " + launcher.Quote(input) + " | " + launcher.Quote(append([]string{kit.Gorun()}, args...)...)

		return kit.Run([]string{"GLOO_SOCKET_IFNAME=lo", "PYTHONPATH=/mine"}, "sh", "-c", command)
	}

	for output, wanted := range map[kit.Output][]string{
		piped("data", "-n", "2", torchTool(t, "python"), "-c", reader): {"0 'data' /mine\n", "1 '' /mine\n"},
		piped(`p answer * 7\nc\n`, "-n", "2", debuggedPath()):          {"42\n", "rank 1 went on"},
		piped(`p 6000+789\nc\n`, "-n", "2", debuggedPath(), "torch"):   {"(Pdb) 6789\n", "rank 1 went on"},
	} {
		for _, text := range wanted {
			if output.Status != 0 || !strings.Contains(output.Stdout, text) {
				t.Errorf("want %q: %+v", text, output)
			}
		}
	}
}
