package stacks

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	unknownFunction = "??"
	maxNativeFrames = 48
	endOfOutput     = "gorun-end"
)

// gdbSettings keep gdb quick, off the network, and from running scripts that come with the program.
var gdbSettings = []string{
	"set auto-solib-add off", "set auto-load off", "set debuginfod enabled off", "set debug-file-directory",
	"set print frame-arguments presence", "set print address off", "set width 0", "set height 0", "set confirm off",
}

// runGDB returns the native stack of a process's main thread, which is paused meanwhile.
//
// Reading the symbols of all of PyTorch's libraries takes gdb over ten seconds. So it reads none at first, and then
// those of each library that the stack passes through. If time runs out, the stack is as far as it had got.
func runGDB(ctx context.Context, path string, process Process, isPython bool) (Stack, error) {
	session, err := startGDB(ctx, path, process.PID, isPython)
	if err != nil {
		return nil, fmt.Errorf("gdb failed: %w", err)
	}

	defer func() {
		// A gdb that is killed while it attaches leaves the process stopped.
		if session.close() != nil && process.State != Stopped && readStatus(process.PID).state() == Stopped {
			_ = syscall.Kill(process.PID, syscall.SIGCONT)
		}
	}()

	var (
		stack  Stack
		loaded []string
	)

	commands := fmt.Sprintf("attach %d\n", process.PID)

	for {
		lines, err := session.run(fmt.Sprintf("%sbacktrace %d\n", commands, maxNativeFrames))
		if err != nil && len(stack) > 0 {
			break
		}

		stack = parseBacktrace(lines)
		if len(stack) == 0 {
			return nil, explainGDB(ctx, lines)
		}

		if isPython {
			stack = belowInterpreter(stack)
		}

		// What lies beyond the first such library is guesswork, since its tables are needed to unwind through it.
		next := slices.IndexFunc(stack, func(frame Frame) bool {
			return frame.File != "" && frame.Line == 0 && !slices.Contains(loaded, frame.File)
		})
		if next < 0 {
			break
		}

		loaded = append(loaded, stack[next].File)
		commands = "sharedlibrary /" + quoteBasicRegexp(filepath.Base(stack[next].File)) + "$\n"
		stack = stack[:next+1]
	}

	return classifyNative(stack), nil
}

func quoteBasicRegexp(text string) string {
	return strings.NewReplacer(`\`, `\\`, `.`, `\.`, `[`, `\[`, `*`, `\*`, `+`, `[+]`).Replace(text)
}

func explainGDB(ctx context.Context, lines []string) error {
	switch {
	case ctx.Err() != nil:
		return errors.New("gdb ran out of time")
	case containsAny(strings.Join(lines, "\n"), "Operation not permitted"):
		return errors.New("gdb may not attach; it needs CAP_SYS_PTRACE, or kernel.yama.ptrace_scope=0")
	default:
		return fmt.Errorf("gdb failed: %s", strings.Join(lines[max(0, len(lines)-2):], " "))
	}
}

// belowInterpreter returns the frames that Python has called. The interpreter's own say nothing.
func belowInterpreter(stack Stack) Stack {
	end := slices.IndexFunc(stack, func(frame Frame) bool {
		isInExecutable := frame.File == ""

		return isInExecutable || containsAny(frame.File, "/libpython", "/libffi", "/lib-dynload/_")
	})
	if end < 0 {
		return stack
	}

	return stack[:end]
}

var nativeFrame = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`#\d+ +(?:0x[0-9a-f]+ in )?(.+) \((?:\.\.\.)?\)(?: at (.+):(\d+)| from (.+))?$`)
})

func parseBacktrace(lines []string) Stack {
	var stack Stack

	for _, line := range lines {
		match := nativeFrame().FindStringSubmatch(line)
		if match == nil {
			continue
		}

		number, _ := strconv.Atoi(match[3]) // a frame without one has 0
		stack = append(stack, Frame{Function: match[1], File: match[2] + match[4], Line: number})
	}

	return stack
}

// gdbSession is a gdb that reads commands from a pipe.
type gdbSession struct {
	command *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Scanner
}

func startGDB(ctx context.Context, path string, pid int, isPython bool) (*gdbSession, error) {
	args := []string{"-nx", "-quiet"}
	for _, setting := range gdbSettings {
		args = append(args, "-iex", setting)
	}

	// This loads the interpreter without its symbols.
	if isPython {
		args = append(args, "-exec", executableOf(pid))
	}

	command := exec.CommandContext(ctx, path, args...)
	command.WaitDelay = time.Second
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of the reach of Ctrl-C

	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}

	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}

	command.Stderr = command.Stdout

	return &gdbSession{command: command, input: input, output: bufio.NewScanner(output)}, command.Start()
}

// run returns what the commands print.
func (s *gdbSession) run(commands string) ([]string, error) {
	if _, err := fmt.Fprintf(s.input, "%secho %s\\n\n", commands, endOfOutput); err != nil {
		return nil, err
	}

	var lines []string

	for s.output.Scan() {
		if strings.HasSuffix(s.output.Text(), endOfOutput) {
			return lines, nil
		}

		lines = append(lines, s.output.Text())
	}

	return lines, io.ErrUnexpectedEOF
}

// close ends gdb, which detaches at the end of its input.
func (s *gdbSession) close() error {
	s.input.Close()

	return s.command.Wait()
}
