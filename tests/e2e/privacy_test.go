package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestASingleNodeJobListensOnLoopbackOnly(t *testing.T) {
	const loopback = "0100007F:" // 127.0.0.1, as /proc/net/tcp spells it

	b := startGorun(t, "-n", "2", "allreduce", "--duration", "10m")
	eventually(t, "the ranks run", func() bool { return len(b.processes("__workload")) == 2 })

	addresses := listeningAddresses(b.processes(""))
	if len(addresses) != 1 || !strings.HasPrefix(addresses[0], loopback) {
		t.Errorf("it listens on %v, want one port on loopback", addresses)
	}

	dirs, _ := filepath.Glob(b.tmp + "/*")
	if len(dirs) == 0 {
		t.Error("the job has no private directory")
	}
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("%s is not private: %v, %v", dir, info, err)
		}
	}

	b.signal(t, syscall.SIGTERM)
	b.exitStatus()
}

// listeningAddresses returns the local addresses of the TCP sockets on which the processes listen.
func listeningAddresses(pids []int) []string {
	// The columns of /proc/net/tcp, and the state of a listener.
	const addressColumn, stateColumn, inodeColumn, listening = 1, 3, 9, "0A"

	isOpen := openFiles(pids)

	var addresses []string
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table) // there is no tcp6 without IPv6
		for line := range strings.Lines(string(text)) {
			columns := strings.Fields(line)
			if columns[stateColumn] == listening && isOpen["socket:["+columns[inodeColumn]+"]"] {
				addresses = append(addresses, columns[addressColumn])
			}
		}
	}
	return addresses
}

// openFiles returns the set of what the processes' descriptors refer to.
func openFiles(pids []int) map[string]bool {
	files := map[string]bool{}
	for _, pid := range pids {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			if target, err := os.Readlink(descriptor); err == nil {
				files[target] = true
			}
		}
	}
	return files
}
