package launcher

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// companion is the path of a program that is only the supervisor, relative to the executable's directory.
// The Makefile sets it through the linker, so that it is used only where both were built together.
var companion string

// supervisorProcess is the caller's side of a supervisor.
type supervisorProcess struct {
	process *os.Process
	// wait waits for the process to exit. It may be called again.
	wait func() error

	control  *os.File
	sender   *fileSender
	commands *gob.Encoder
}

// startSupervisor starts a supervisor, which waits for its plan.
func startSupervisor(files Files) (*supervisorProcess, error) {
	// If the supervisor dies, its processes become our children, so that we can find and kill them.
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}

	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	supervisor := &exec.Cmd{
		Path:        supervisorPath(),
		Args:        []string{supervisorName},
		Stdout:      files.Stdout,
		Stderr:      files.Stderr,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   killTimeout,
	}

	if files.Stdin != nil {
		supervisor.Stdin = files.Stdin
	}

	if err := supervisor.Start(); err != nil {
		ours.Close()

		return nil, fmt.Errorf("starting the supervisor: %w", explainResourceLimit(err))
	}

	sender := &fileSender{socket: ours}

	return &supervisorProcess{
		process:  supervisor.Process,
		wait:     sync.OnceValue(supervisor.Wait),
		control:  ours,
		sender:   sender,
		commands: gob.NewEncoder(sender),
	}, nil
}

// send sends a command, and with it copies of some files.
func (s *supervisorProcess) send(c command, files []*os.File) error {
	s.sender.pending = files

	return s.commands.Encode(c)
}

// supervisorPath returns the companion program if it is installed, and otherwise this executable.
func supervisorPath() string {
	const self = "/proc/self/exe"

	if companion == "" {
		return self
	}

	executable, err := os.Executable()
	if err != nil {
		return self
	}

	path, err := exec.LookPath(filepath.Join(filepath.Dir(executable), companion))
	if err != nil {
		return self
	}

	return path
}
