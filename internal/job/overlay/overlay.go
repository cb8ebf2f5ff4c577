// Package overlay runs a command so that what it writes is thrown away.
//
// The command gets a mount namespace of its own. There every file system is read-only, and then each directory that
// a job may write to is covered with an overlay, whose changes are kept in memory. So a directory that cannot be
// covered fails safe. /dev, /proc, /run and /sys stay as they are, since drivers and daemons need them.
//
// Only a new process can enter a user namespace, so gorun runs itself twice on the way: once outside, to make the
// namespaces, and once inside, to mount and then to become the command.
package overlay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/launcher"
)

// The hidden commands. Each takes the scratch directory's two names, the other directories that stay real, a "--", and
// a program's path and argv. For a check, each takes only the "--".
const (
	outsideCommand = "__overlay"
	insideCommand  = "__overlay-inside"

	self = "/proc/self/exe"
)

// Command returns a command line that runs another under an overlay. Writes below scratch and realDirs are kept.
func Command(scratch *launcher.Scratch, realDirs []string, path string, argv []string) (string, []string) {
	gorun, _ := os.Executable() // gorun does not start without it

	start := []string{gorun, outsideCommand, scratch.Path, scratch.Dir}

	return gorun, slices.Concat(start, realDirs, []string{"--", path}, argv)
}

// Check returns why [Command] would fail here, or nil.
func Check(ctx context.Context) error {
	const limit = 30 * time.Second // a dead network file system never answers

	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	output, err := exec.CommandContext(ctx, self, outsideCommand, "--").CombinedOutput()
	if err != nil {
		return errors.New(cmp.Or(strings.TrimPrefix(strings.TrimSpace(string(output)), "gorun: "), err.Error()))
	}

	return nil
}

// FindHiddenCommand returns what gorun must do if these are the arguments of a [Command], and otherwise nil.
func FindHiddenCommand(args []string) func() error {
	end := slices.Index(args, "--")

	switch {
	case end < 1:
		return nil
	case args[0] == outsideCommand:
		return func() error { return runOutside(args[1:]) }
	case args[0] == insideCommand:
		return func() error { return runInside(args[1:end], args[end+1:]) }
	default:
		return nil
	}
}

// runOutside exits as the command does.
func runOutside(args []string) error {
	const signalledBase = 128

	// The child dies with the thread that started it.
	runtime.LockOSThread()

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2)

	inside := exec.Command(self, append([]string{insideCommand}, args...)...) //nolint:noctx // its parent is killed
	inside.Stdin, inside.Stdout, inside.Stderr = os.Stdin, os.Stdout, os.Stderr
	inside.SysProcAttr = namespaces()

	if err := inside.Start(); err != nil {
		return fmt.Errorf("making a mount namespace: %w", cmp.Or(errors.Unwrap(err), err))
	}

	go func() {
		for received := range signals {
			_ = inside.Process.Signal(received) // it may have ended
		}
	}()

	_ = inside.Wait() // the status says it all

	status := inside.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		os.Exit(signalledBase + int(status.Signal()))
	}

	os.Exit(status.ExitStatus())

	return nil
}

// namespaces adds a user namespace, with the same IDs inside as outside, unless this process may mount without one.
func namespaces() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}

	var capabilities [2]unix.CapUserData

	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	if err == nil && capabilities[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0 {
		return attributes
	}

	attributes.Cloneflags |= syscall.CLONE_NEWUSER
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN}

	return attributes
}

// runInside becomes the command, which is a path and then an argv. With none, it only tries the mounts.
func runInside(dirs, command []string) error {
	// Capabilities belong to a thread.
	runtime.LockOSThread()

	if len(dirs) < 2 || len(command) == 0 {
		return mountAll(nil, nil)
	}

	scratchPath, realDirs := dirs[0], dirs[1:]

	if err := mountAll(realDirs, command[1:]); err != nil {
		return err
	}

	env, err := relinkScratch(scratchPath, realDirs[0], os.Environ())
	if err != nil {
		return err
	}

	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}

	return fmt.Errorf("starting %s: %w", command[0], syscall.Exec(command[0], command[1:], env))
}

// relinkScratch returns an environment in which the command can reach the scratch directory. That directory's short
// path may be a link to one of gorun's descriptors, which a process in another user namespace may not follow. The link
// is then replaced with one to a descriptor of the command's own.
func relinkScratch(path, dir string, env []string) ([]string, error) {
	const lowestDescriptor = 100 // shell scripts take the low ones

	if path == dir {
		return env, nil
	}

	opened, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer opened.Close()

	// Unlike the original, the copy stays open across exec.
	descriptor, err := unix.FcntlInt(opened.Fd(), unix.F_DUPFD, lowestDescriptor)
	if err != nil {
		return nil, fmt.Errorf("keeping %s open: %w", dir, err)
	}

	link := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor)

	relinked := make([]string, len(env))
	for i, variable := range env {
		relinked[i] = strings.ReplaceAll(variable, path+"/", link+"/")
	}

	return relinked, nil
}
