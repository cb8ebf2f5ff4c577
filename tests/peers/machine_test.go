//go:build peers

package peers

import (
	"cmp"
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

// [pytorch#85300] The namespace's resolver is its own loopback, where every query is counted and none answered.
func TestANumericEndpointCausesNoDNSQuery(t *testing.T) {
	conf := filepath.Join(t.TempDir(), "resolv.conf")
	if err := os.WriteFile(conf, []byte("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	const script = `ip link set lo up; mount --bind "$1" /etc/resolv.conf || exit
		for node in 0 1; do "$0" --nnodes 2 --rdzv-endpoint "$2" --rdzv-conf join_timeout=2 sh -c 'echo at $MASTER_ADDR' & done; wait
		awk '/^Udp: [0-9]/ { print "datagrams=" $5 }' /proc/net/snmp`
	meet := func(endpoint string) kit.Output {
		return kit.Run([]string{"GORUN_TOKEN=peers"}, "unshare", "--net", "--mount", "sh", "-c", script, kit.Gorun(), conf, endpoint)
	}
	if output := meet("127.0.0.1"); output.Stdout != "at 127.0.0.1\nat 127.0.0.1\ndatagrams=0\n" {
		t.Errorf("%+v", output)
	}
	if output := meet("head.invalid"); !strings.Contains(output.Stdout, "datagrams=") || output.Figures("datagrams")[0] == 0 {
		t.Errorf("the count misses a name's queries: %+v", output)
	}
}

// [accelerate#1743] The cgroups are files of the test's own, and the rank plays the kernel's part.
func TestTheSummaryNamesAnOOMKill(t *testing.T) {
	const script = `mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory || exit
		"$0" -n 2 sh -c '[ $RANK = 1 ] || exec sleep 600; echo loading >&2
			echo oom_kill $0 | tee /sys/fs/cgroup/memory.events >/sys/fs/cgroup/memory/memory.oom_control; kill -KILL $$' $1`
	for kills, named := range []bool{false, true} {
		output := kit.Run(nil, "unshare", "--mount", "sh", "-c", script, kit.Gorun(), fmt.Sprint(kills))
		if output.Status != 137 || strings.Contains(output.Stderr, "memory") != named || !strings.Contains(output.Stderr, "| loading") {
			t.Errorf("%d kills: %+v", kills, output)
		}
	}
}

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	number, errNumber := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	errUnlock := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err := cmp.Or(errNumber, errUnlock, err); err != nil {
		t.Fatal(err)
	}
	keyboard = os.NewFile(uintptr(fd), "keyboard")
	t.Cleanup(func() { keyboard.Close(); terminal.Close() })
	return keyboard, terminal
}

func TestADebuggerPromptWorksOnATerminal(t *testing.T) {
	script := filepath.Join(t.TempDir(), "debugged.py")
	if err := os.WriteFile(script, []byte("import os\nanswer = 6\nif os.environ['RANK'] == '0':\n    breakpoint()\n    print('went on')\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	keyboard, terminal := openTerminal(t)
	command := exec.Command(kit.Gorun(), "-n", "2", "--timeout", "1m", script)
	command.Stdin, command.Stdout, command.Stderr, command.SysProcAttr = terminal, terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmp.Or(keyboard.SetDeadline(time.Now().Add(time.Minute)), command.Start()); err != nil {
		t.Fatal(err)
	}
	for _, exchange := range [][2]string{{"(Pdb) ", "p answer * 7\n"}, {"42", "continue\n"}, {"went on", ""}} {
		for screen, chunk := "", make([]byte, 4096); !strings.Contains(screen, exchange[0]); {
			count, err := keyboard.Read(chunk)
			if screen += string(chunk[:count]); err != nil {
				t.Fatalf("%q never came: %v: %q", exchange[0], err, screen)
			}
		}
		if _, err := keyboard.WriteString(exchange[1]); err != nil {
			t.Fatal(err)
		}
	}
	if err := command.Wait(); err != nil {
		t.Error(err)
	}
}
