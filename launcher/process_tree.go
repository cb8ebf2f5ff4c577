package launcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killPollInterval is the pause between two passes over processes that are being killed.
const killPollInterval = time.Millisecond

// becomeSubreaper makes this process the parent of every descendant whose own parent dies.
func becomeSubreaper() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}

	return nil
}

type reapedChild struct {
	pid  int
	exit Exit
}

// reapChildren collects every child that has ended, without waiting.
func reapChildren() []reapedChild {
	var children []reapedChild

	for {
		var status unix.WaitStatus

		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}

		if pid <= 0 {
			return children
		}

		children = append(children, reapedChild{pid: pid, exit: exitOf(status)})
	}
}

func exitOf(status unix.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Signal: status.Signal()}
	}

	return Exit{Code: status.ExitStatus()}
}

func hasChildren() bool {
	return unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

// killDescendants kills every descendant of the supervisor. As a subreaper it inherits the children of
// each that dies, so once it has no child it has no descendant.
func killDescendants() {
	deadline := time.Now().Add(killTimeout)

	for hasChildren() && time.Now().Before(deadline) {
		tree := readProcessTree()
		if !tree.kill(tree[os.Getpid()]) {
			return
		}

		time.Sleep(killPollInterval)
		reapChildren()
	}
}

// killOrphans kills the processes that the caller inherited from a supervisor that died. It spares the
// caller's other children: those in its own session, and supervisors, which other goroutines wait for.
func killOrphans(deadSupervisor int) {
	ownSession, _ := unix.Getsid(0)
	isSpared := func(child processInfo) bool {
		return child.session == ownSession || child.pid == deadSupervisor || child.isSupervisor()
	}

	deadline := time.Now().Add(killTimeout)

	for time.Now().Before(deadline) {
		tree := readProcessTree()

		orphans := slices.DeleteFunc(tree[os.Getpid()], isSpared)
		if !tree.kill(orphans) {
			return
		}

		for _, orphan := range orphans {
			_, _ = unix.Wait4(orphan.pid, nil, unix.WNOHANG, nil) // the next pass finds one that is still dying
		}

		time.Sleep(killPollInterval)
	}
}

// processInfo is what /proc/PID/stat says of a process.
type processInfo struct {
	pid      int
	parent   int
	group    int
	session  int
	name     string
	isZombie bool
	caught   uint64 // a bit for each signal that it has a handler for
}

func (p processInfo) catches(signal syscall.Signal) bool {
	return p.caught&(1<<(signal-1)) != 0
}

// isSupervisor also looks at argv, because a supervisor that has only just started has not set its name.
func (p processInfo) isSupervisor() bool {
	if p.name == supervisorName {
		return true
	}

	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.pid))

	return string(arguments) == supervisorName+"\x00"
}

// processTree lists the children of each process, by PID.
type processTree map[int][]processInfo

// ChildProcesses returns the IDs of every process's children, by the parent's ID.
func ChildProcesses() map[int][]int {
	children := map[int][]int{}

	for parent, processes := range readProcessTree() {
		for _, process := range processes {
			children[parent] = append(children[parent], process.pid)
		}

		slices.Sort(children[parent])
	}

	return children
}

// kill sends SIGKILL to the roots and all of their descendants, and reports whether it reached any.
func (t processTree) kill(roots []processInfo) bool {
	reachedAny := false

	for _, root := range roots {
		if err := unix.Kill(root.pid, unix.SIGKILL); err == nil {
			reachedAny = true
		}

		children := t[root.pid]
		delete(t, root.pid) // a PID that was reused while /proc was read must not make a cycle

		if t.kill(children) {
			reachedAny = true
		}
	}

	return reachedAny
}

// readProcessTree reads /proc. The tree is empty if /proc belongs to another PID namespace, whose
// numbers would name unrelated processes.
func readProcessTree() processTree {
	tree := processTree{}

	self, _ := os.Readlink("/proc/self")
	if self != strconv.Itoa(os.Getpid()) {
		return tree
	}

	entries, _ := os.ReadDir("/proc")

	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}

		if process, found := readProcessInfo(pid); found {
			tree[process.parent] = append(tree[process.parent], process)
		}
	}

	return tree
}

// The fields of /proc/PID/stat that follow "PID (NAME)".
const (
	stateField   = 0
	parentField  = 1
	groupField   = 2
	sessionField = 3
	caughtField  = 31
)

// readProcessInfo parses /proc/PID/stat. It returns false if the process is gone.
func readProcessInfo(pid int) (processInfo, bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")

	// The name may hold any character, brackets too.
	opening := bytes.IndexByte(stat, '(')
	closing := bytes.LastIndexByte(stat, ')')

	if opening < 0 || closing < opening {
		return processInfo{}, false
	}

	fields := strings.Fields(string(stat[closing+1:]))
	if len(fields) <= caughtField {
		return processInfo{}, false
	}

	// The kernel writes only numbers in these.
	process := processInfo{pid: pid, name: string(stat[opening+1 : closing]), isZombie: fields[stateField] == "Z"}
	process.parent, _ = strconv.Atoi(fields[parentField])
	process.group, _ = strconv.Atoi(fields[groupField])
	process.session, _ = strconv.Atoi(fields[sessionField])
	process.caught, _ = strconv.ParseUint(fields[caughtField], 10, 64)

	return process, true
}
