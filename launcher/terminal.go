package launcher

import (
	"errors"
	"os"
	"strconv"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// maxProcessesWithTerminals keeps a large job from using up the machine's pseudo-terminals, of which there are 4096.
const maxProcessesWithTerminals = 64

const lineMode = unix.ECHO | unix.ICANON

// pseudoTerminal stands in for the console, for one stream of one process.
type pseudoTerminal struct {
	master   *os.File
	console  int // the descriptor of the real terminal
	tagWidth int
}

// newPipeOrTerminal returns the two ends of what carries a stream. A stream with a log file always gets a pipe,
// so that what is logged never depends on the console.
func (o *output) newPipeOrTerminal(stream int, route Route) (readEnd *os.File, writeEnd int, err error) {
	isOnlyShown := !route.Hidden && route.File == "" && route.Filter == nil
	wantsTerminal := o.plan.Terminals && isOnlyShown && len(o.plan.Specs) <= maxProcessesWithTerminals

	if !wantsTerminal || !isTerminal(stream) {
		return newPipe()
	}

	readEnd, writeEnd, err = openPseudoTerminal()
	if err != nil {
		return newPipe() // some containers have none, and a pipe loses no output
	}

	terminal := pseudoTerminal{master: readEnd, console: stream, tagWidth: utf8.RuneCountInString(route.Tag)}
	terminal.resize()

	o.mu.Lock()
	o.terminals = append(o.terminals, terminal)
	o.mu.Unlock()

	return readEnd, writeEnd, nil
}

// openPseudoTerminal returns a master that supports deadlines, and a slave that passes bytes on unchanged.
func openPseudoTerminal() (master *os.File, slave int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC

	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}

	master = os.NewFile(uintptr(fd), "output")

	defer func() {
		if err != nil {
			master.Close()
		}
	}()

	number, errNumber := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	modes, errModes := unix.IoctlGetTermios(fd, unix.TCGETS)
	errUnlock := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)

	if err := errors.Join(errNumber, errModes, errUnlock); err != nil {
		return master, 0, err
	}

	modes.Oflag &^= unix.OPOST // the real terminal adds the carriage returns

	if err := unix.IoctlSetTermios(fd, unix.TCSETS, modes); err != nil {
		return master, 0, err
	}

	slave, err = unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)

	return master, slave, err
}

// resize gives the pseudo-terminal the console's size, less the tag, so that a progress bar still fits on a line.
func (t pseudoTerminal) resize() {
	size, err := unix.IoctlGetWinsize(t.console, unix.TIOCGWINSZ)
	if err != nil {
		return
	}

	if int(size.Col) > t.tagWidth {
		size.Col -= uint16(t.tagWidth)
	}

	raw, err := t.master.SyscallConn()
	if err != nil {
		return
	}

	// This fails only once the process has closed its stream.
	_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
}

func (o *output) resizeTerminals() {
	o.mu.Lock()
	defer o.mu.Unlock()

	for _, terminal := range o.terminals {
		terminal.resize()
	}
}

// readTerminalModes returns nil if the descriptor is no terminal.
func readTerminalModes(fd int) *unix.Termios {
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return nil
	}

	return modes
}

// readLineModes returns the modes of the job's standard input, or nil unless that is a terminal that echoes whole
// lines. If it does not, a shell's line editor has it, and the job is in the background.
func readLineModes() *unix.Termios {
	modes := readTerminalModes(unix.Stdin)
	if modes == nil || modes.Lflag&lineMode != lineMode {
		return nil
	}

	return modes
}

// restoreTerminal turns echo and line mode back on after a job that was cut short. A debugger turns them off
// at its prompt, and cannot undo that if it is killed there.
func (s *supervisor) restoreTerminal() {
	if s.stdinModes == nil || !s.isStopping() {
		return
	}

	now := readTerminalModes(unix.Stdin)
	if now != nil && now.Lflag&lineMode != lineMode {
		_ = unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, s.stdinModes) // the terminal may have hung up
	}
}
