//go:build peers

package tenants

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// terminal is a tmux server of the test's own.
type terminal struct {
	*node
	socket string
}

func (term terminal) tmux(args ...string) string {
	term.t.Helper()

	argv := append([]string{"tmux", "-u", "-f", "/dev/null", "-S", term.socket}, args...)
	output := kit.Run(append([]string{"LC_ALL=C.UTF-8"}, term.env...), argv...)
	if err := output.Err(); err != nil {
		term.t.Fatalf("tmux %q: %v", args, err)
	}
	return output.Stdout
}

func (term terminal) awaitScreen(pattern string) {
	term.t.Helper()

	if !eventually(func() bool { return regexp.MustCompile(pattern).MatchString(term.tmux("capture-pane", "-p")) }) {
		term.t.Fatalf("the screen never matched %s:\n%s", pattern, term.tmux("capture-pane", "-p"))
	}
}

func TestTheLiveViewInATerminal(t *testing.T) {
	t.Parallel()
	term := terminal{node: newNode(t), socket: filepath.Join(t.TempDir(), "s")}

	term.tmux("new-session", "-d", "-x", "160", "-y", "12",
		"sh", "-c", `"$0" gpu top --interval 100ms; echo "status $?"; sleep 60`, kit.Gorun())
	t.Cleanup(func() { term.tmux("kill-server") })
	term.awaitScreen("No job is using a GPU")

	p := term.start(term.newJob("train", capped, "CUDA_DEVICE_SM_LIMIT=50"))
	p.expect("allocate 120", 0)
	term.awaitScreen(`(?s)REFUSED.*train .* 128M/256M +█████░░░░░`)

	term.tmux("resize-window", "-x", "40")
	term.awaitScreen(`(?m)^train +128M/256M +0%/50% +░+·+$`)

	term.tmux("send-keys", "s")
	term.awaitScreen(`sort \(compute\)`)

	p.Kill()
	term.awaitScreen("No job is using a GPU")

	term.tmux("send-keys", "q")
	term.awaitScreen(`^status 0\s*$`)
}
