// Package headstart starts the supervisor while the program's other packages are still being initialised.
//
// The two processes take about as long to start as each other, so starting them side by side shortens a small job.
// Go initialises a package as soon as its imports are ready, so this one must import almost nothing.
//
// It does nothing unless the linker has set [Companion], as gorun's Makefile does.
package headstart

import (
	"os"
	"syscall"
)

// SupervisorName is the supervisor's argv[0]. It has no "gorun" in it, so that `pkill -9 gorun` spares the process that
// cleans up.
const SupervisorName = "rank-supervisor"

// Companion is the path of a program that is only the supervisor, relative to the executable's directory.
// The Makefile sets it through the linker, so that it is used only where both were built together.
var Companion string

// Process is a supervisor that waits for its plan, and has this process's three standard streams.
type Process struct {
	PID     int
	Control int // the descriptor of our end of its socket
}

var started *Process

func init() {
	if Companion != "" && mayLaunch(os.Args) {
		started = start(CompanionPath())
	}
}

// mayLaunch guesses from a command line whether it starts a job. A launch nearly always begins with a flag, and a
// command or a plugin does not. Either wrong guess costs only a millisecond or two.
func mayLaunch(args []string) bool {
	return len(args) > 2 && args[1] != "" && args[1][0] == '-' && args[1] != "--version"
}

// Take returns the supervisor, or nil if there is none or it has been taken. It is not safe for concurrent use.
func Take() *Process {
	process := started
	started = nil

	return process
}

// CompanionPath returns where the companion would be, or "" if this program has none.
func CompanionPath() string {
	if Companion == "" {
		return ""
	}

	dir, _ := os.Executable() // on an error it is empty
	for dir != "" && dir[len(dir)-1] != '/' {
		dir = dir[:len(dir)-1]
	}

	if dir == "" {
		return ""
	}

	return dir + Companion
}

// start returns nil on any error, which the usual way of starting a supervisor will then meet and report.
func start(path string) *Process {
	sockets, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}

	ours, theirs := sockets[0], sockets[1]
	defer syscall.Close(theirs)

	// The child inherits this thread's slack. Go runs init on one thread, so the deferred call restores the same one.
	defer SetTimerSlack(TimerSlack())

	SetTimerSlack(supervisorSlack)

	pid, err := syscall.ForkExec(path, []string{SupervisorName}, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{uintptr(syscall.Stdin), uintptr(syscall.Stdout), uintptr(syscall.Stderr), uintptr(theirs)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		syscall.Close(ours)

		return nil
	}

	return &Process{PID: pid, Control: ours}
}
