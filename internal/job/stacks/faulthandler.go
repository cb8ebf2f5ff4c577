package stacks

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// dumpPause is the silence that ends a dump, which has no last line.
const dumpPause = 200 * time.Millisecond

// dumpWithFaulthandler has one of the process's threads handle faulthandler's signal. It sends nothing, and returns
// nil, unless the process still has the handler. afterSignal is called once the signal is pending.
func (a *agent) dumpWithFaulthandler(ctx context.Context, thread int, afterSignal func()) []Thread {
	// A process that has closed the descriptor may have a file of its own there now.
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", a.pid, a.Descriptor))
	isRegistered := readStatus(a.pid).catches(a.Signal) && target == fmt.Sprintf("socket:[%d]", a.Inode)

	if !isRegistered || unix.Tgkill(a.pid, thread, a.Signal) != nil {
		return nil
	}

	afterSignal()

	var lines []string

	hasGrown := func(_ reply, dump []string) bool { return len(dump) > len(lines) }

	for timeout := agentTimeout; a.await(ctx, timeout, hasGrown); timeout = dumpPause {
		_, lines = a.received()
	}

	return parseFaulthandler(lines, a.MainThread)
}

// dumpStopped returns the stacks of a stopped process, which it lets run for a moment. The main thread handles the
// signal before it does anything else, so its stack is the one that it was stopped with.
func (a *agent) dumpStopped(ctx context.Context) []Thread {
	a.begin()

	defer func() { _ = unix.Kill(a.pid, unix.SIGSTOP) }()

	return a.dumpWithFaulthandler(ctx, a.pid, func() { _ = unix.Kill(a.pid, unix.SIGCONT) })
}

var (
	threadHeader = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:Current thread|Thread) 0x([0-9a-f]+)(?: \[(.*)\])? `)
	})
	pythonFrame = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^  File "(.*)", line (\d+|\?\?\?) in (.*)$`)
	})
)

// parseFaulthandler returns the threads of a dump, the main one first.
func parseFaulthandler(lines []string, mainThread uint64) []Thread {
	var (
		threads []Thread
		current *Thread
	)

	for _, line := range lines {
		if header := threadHeader().FindStringSubmatch(line); header != nil {
			index := len(threads)
			if id, _ := strconv.ParseUint(header[1], 16, 64); id == mainThread {
				index = 0
			}

			threads = slices.Insert(threads, index, Thread{Name: header[2]})
			current = &threads[index]
		}

		if frame := pythonFrame().FindStringSubmatch(line); frame != nil && current != nil {
			number, _ := strconv.Atoi(frame[2]) // ??? is 0
			current.Frames = append(current.Frames,
				Frame{Function: unescape(frame[3]), File: unescape(frame[1]), Line: number})
		}
	}

	for i, thread := range threads {
		threads[i].Frames = classifyPython(thread.Frames)
	}

	return threads
}

// unescape undoes the escapes in which faulthandler writes all but ASCII. Its \xe9 is a character, not a byte.
func unescape(text string) string {
	plain, err := strconv.Unquote(`"` + strings.NewReplacer(`\x`, `\u00`, `"`, `\"`).Replace(text) + `"`)
	if err != nil {
		return text
	}

	return plain
}
