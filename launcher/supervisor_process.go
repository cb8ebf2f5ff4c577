package launcher

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/launcher/internal/headstart"
)

// supervisorProcess is the caller's side of a supervisor.
type supervisorProcess struct {
	pid int
	// wait waits for the process to exit. It may be called again.
	wait func() error

	control  *os.File
	sender   *fileSender
	commands *gob.Encoder
	events   *gob.Decoder
}

// startSupervisor starts a supervisor, which waits for its plan.
func startSupervisor(files Files) (*supervisorProcess, error) {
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

	return newSupervisorProcess(supervisor.Process.Pid, supervisor.Wait, ours), nil
}

func newSupervisorProcess(pid int, wait func() error, control *os.File) *supervisorProcess {
	sender := &fileSender{socket: control}

	return &supervisorProcess{
		pid:      pid,
		wait:     sync.OnceValue(wait),
		control:  control,
		sender:   sender,
		commands: gob.NewEncoder(sender),
		events:   gob.NewDecoder(control),
	}
}

// greet exchanges an empty message each way, because gob is slow with its first. An error will come again.
func (s *supervisorProcess) greet() {
	_ = s.control.SetDeadline(time.Now().Add(killTimeout))

	if s.send(command{}, nil) == nil && s.events.Decode(&event{}) == nil {
		_ = s.control.SetDeadline(time.Time{})
	}
}

// waitForChild reaps a child, and returns an error that says how it ended unless it succeeded.
func waitForChild(pid int) error {
	var status unix.WaitStatus

	_, err := unix.Wait4(pid, &status, 0, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}

	if exit := exitOf(status); err == nil && exit.Status() != 0 {
		return fmt.Errorf("it %s", exit)
	}

	return err
}

// kill ends the process. Call it before wait, which frees the ID for another.
func (s *supervisorProcess) kill() {
	_ = unix.Kill(s.pid, unix.SIGKILL)
}

// send sends a command, and with it copies of some files.
func (s *supervisorProcess) send(c command, files []*os.File) error {
	s.sender.pending = files

	return s.commands.Encode(c)
}

// supervisorPath returns the companion program if it is installed, and otherwise this executable.
func supervisorPath() string {
	if path, err := exec.LookPath(headstart.CompanionPath()); err == nil {
		return path
	}

	return "/proc/self/exe"
}
