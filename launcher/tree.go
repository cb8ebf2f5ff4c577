package launcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

type reaped struct {
	pid  int
	exit Exit
}

// reap collects every child that has ended.
func reap() (all []reaped) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return all
		case status.Signaled():
			all = append(all, reaped{pid, Exit{Signal: status.Signal()}})
		default:
			all = append(all, reaped{pid, Exit{Code: status.ExitStatus()}})
		}
	}
}

func hasChildren() bool {
	return unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

// killTree kills every descendant of the supervisor. As a subreaper it inherits the children of
// each that dies, so having no child means having no descendant.
func killTree() {
	for deadline := time.Now().Add(killTimeout); hasChildren() && time.Now().Before(deadline); reap() {
		table := readProcesses()
		if !table.kill(table[os.Getpid()]) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// killOrphans kills what the caller inherited from a supervisor that died. Its other children are
// spared: those in its own session, and supervisors, the dead one included, which others wait for.
func killOrphans(dead int) {
	ownSession, _ := unix.Getsid(0)
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		table := readProcesses()
		var orphans []procEntry
		for _, child := range table[os.Getpid()] {
			if child.session != ownSession && child.pid != dead && !isSupervisor(child) {
				orphans = append(orphans, child)
			}
		}
		if !table.kill(orphans) {
			return
		}
		for _, orphan := range orphans {
			_, _ = unix.Wait4(orphan.pid, nil, unix.WNOHANG, nil) // the next pass finds one that is still dying
		}
	}
}

func isSupervisor(process procEntry) bool {
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", process.pid))
	return process.name == supervisorName || string(arguments) == supervisorName+"\x00"
}

type procEntry struct {
	pid, session int
	name         string
}

// processTable lists each process's children.
type processTable map[int][]procEntry

// kill sends SIGKILL to the roots and all below them, and reports whether any could be sent.
func (t processTable) kill(roots []procEntry) (someSent bool) {
	for _, root := range roots {
		sent := unix.Kill(root.pid, unix.SIGKILL) == nil
		children := t[root.pid]
		delete(t, root.pid) // a reused number must not make a cycle
		someSent = t.kill(children) || sent || someSent
	}
	return someSent
}

func readProcesses() processTable {
	table := processTable{}
	// Another PID namespace's /proc would give the numbers of strangers.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return table
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The name stands in brackets and may hold anything, brackets too.
		first, last := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
		if first < 0 || last < first {
			continue
		}
		var state string
		var parent, group, session int
		if _, err := fmt.Sscan(string(stat[last+1:]), &state, &parent, &group, &session); err == nil {
			table[parent] = append(table[parent], procEntry{pid, session, string(stat[first+1 : last])})
		}
	}
	return table
}
