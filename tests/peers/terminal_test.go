//go:build peers

package peers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/tests/kit"
)

const debuggedScript = `import os
answer = 6
if os.environ["RANK"] == "0":
    breakpoint()
    print("went on")
`

func TestADebuggerPromptWorksOnATerminal(t *testing.T) {
	script := filepath.Join(t.TempDir(), "debugged.py")
	check(t, os.WriteFile(script, []byte(debuggedScript), 0o644))

	user, terminal := openTerminal(t)
	command := exec.Command(kit.Gorun(), "-n", "2", "--timeout", "1m", script)
	command.Stdin = terminal
	command.Stdout = terminal
	command.Stderr = terminal
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, command.Start())

	awaitOnScreen(t, user, "(Pdb) ")
	typeLine(t, user, "p answer * 7")
	awaitOnScreen(t, user, "42")
	typeLine(t, user, "continue")
	awaitOnScreen(t, user, "went on")

	check(t, command.Wait())
}

func check(t *testing.T, err error) {
	t.Helper()

	if err != nil {
		t.Fatal(err)
	}
}

// openTerminal returns the two ends of a pseudo-terminal: the user's, and the program's.
func openTerminal(t *testing.T) (user, terminal *os.File) {
	t.Helper()

	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	check(t, err)
	user = os.NewFile(uintptr(fd), "terminal")
	t.Cleanup(func() { user.Close() })
	check(t, user.SetDeadline(time.Now().Add(time.Minute)))

	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(t, err)
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)) // unlocks the program's end

	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { terminal.Close() })
	return user, terminal
}

func awaitOnScreen(t *testing.T, user *os.File, text string) {
	t.Helper()

	screen, chunk := "", make([]byte, 4096)
	for !strings.Contains(screen, text) {
		count, err := user.Read(chunk)
		screen += string(chunk[:count])
		if err != nil {
			t.Fatalf("%q never came: %v: %q", text, err, screen)
		}
	}
}

func typeLine(t *testing.T, user *os.File, line string) {
	t.Helper()

	_, err := user.WriteString(line + "\n")
	check(t, err)
}
