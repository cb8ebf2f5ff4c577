package stacks

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// readProc returns a file of /proc/PID, or "" if the process is gone or hides it.
func readProc(pid int, name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))

	return strings.TrimSpace(string(data))
}

// status holds the fields of /proc/PID/status.
type status map[string]string

func readStatus(pid int) status {
	fields := status{}

	for line := range strings.Lines(readProc(pid, "status")) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}

	return fields
}

func (s status) kilobytes(name string) int {
	size, _ := strconv.Atoi(strings.TrimSuffix(s[name], " kB")) // a missing field is 0

	return size
}

// catches reports whether the process has a handler for the signal.
func (s status) catches(signal syscall.Signal) bool {
	mask, err := strconv.ParseUint(s["SigCgt"], 16, 64)

	return err == nil && signal > 0 && mask&(1<<(signal-1)) != 0
}

func (s status) state() State {
	letter, _, _ := strings.Cut(s["State"], " ")

	switch {
	case letter == "" || letter == "Z" || letter == "X":
		return Exited
	case letter == "T":
		return Stopped
	case letter == "t":
		return Traced
	case s.kilobytes("VmSwap") > s.kilobytes("VmRSS"):
		return SwappedToDisk
	case letter == "D":
		return Uninterruptible
	default:
		return Normal
	}
}

// describeProcess returns what the kernel says of a process.
func describeProcess(pid int) Process {
	fields := readStatus(pid)
	process := Process{PID: pid, Command: fields["Name"], State: fields.state()}

	if wait := readProc(pid, "wchan"); wait != "0" {
		process.KernelWait = wait
	}

	return process
}

func executableOf(pid int) string { return fmt.Sprintf("/proc/%d/exe", pid) }

func isPython(pid int) bool {
	executable, _ := os.Readlink(executableOf(pid))

	return strings.HasPrefix(filepath.Base(executable), "python")
}

// waitsForChild reports whether a process does nothing but wait for one that it has started.
func waitsForChild(pid int) bool {
	return containsAny(readProc(pid, "wchan"), "do_wait", "sigsuspend")
}

// descendantsOf lists up to limit of a process's descendants, the nearest first.
func descendantsOf(pid int, children map[int][]int, limit int) []int {
	found := []int{pid}

	for next := 0; next < len(found) && len(found) <= limit; next++ {
		found = append(found, children[found[next]]...)
	}

	return found[1:min(len(found), limit+1)]
}
