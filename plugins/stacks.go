package plugins

import (
	"bufio"
	"encoding/json"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// Under --hang-timeout, this variable names a socket on which a rank tells gorun where it is.
// internal/job/stacks/agent.go describes the protocol.
const stacksVariable = "GORUN_STACKS_SOCKET"

// progress is what may be read of a rank while it is stuck in a step.
type progress struct {
	steps       atomic.Uint64                 // begun
	collectives atomic.Pointer[func() uint64] // nil unless Setup has registered that counter
}

func (p *progress) counters() map[string]uint64 {
	counters := map[string]uint64{"steps": p.steps.Load()}
	if collectives := p.collectives.Load(); collectives != nil {
		counters["collectives"] = (*collectives)()
	}

	return counters
}

// serveStacks answers gorun until it disconnects. An error costs only the report of a hang, so it is dropped.
func serveStacks(path string, progress *progress) {
	conn, err := net.Dial("unix", path)
	if err != nil {
		return
	}
	defer conn.Close()

	type object = map[string]any

	replies := json.NewEncoder(conn)
	_ = replies.Encode(object{"version": 1, "language": "go", "pid": os.Getpid()})

	for requests := bufio.NewScanner(conn); requests.Scan(); {
		request, _ := strconv.Atoi(requests.Text())
		threads := []object{{"name": "the plugin's thread", "frames": pluginThreadStack()}}

		_ = replies.Encode(object{"request": request, "threads": threads, "counters": progress.counters()})
		_ = replies.Encode(object{"request": request, "last": true})
	}
}

type stackFrame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// pluginThreadStack returns the frames of the goroutine that runs the author's functions, the innermost first.
func pluginThreadStack() []stackFrame {
	const roomForNewGoroutines = 32

	records := make([]runtime.StackRecord, runtime.NumGoroutine()+roomForNewGoroutines)

	count, fits := runtime.GoroutineProfile(records)
	if !fits {
		return nil
	}

	// A record has only the innermost 32 frames, so any of the service's will do.
	isTheService := func(frame stackFrame) bool {
		return strings.Contains(frame.Function, "/gorun/plugins.(*workloadServer).")
	}

	for _, record := range records[:count] {
		if frames := framesOf(record); slices.ContainsFunc(frames, isTheService) {
			return frames
		}
	}

	return nil
}

func framesOf(record runtime.StackRecord) []stackFrame {
	var stack []stackFrame

	frames := runtime.CallersFrames(record.Stack())

	for more := true; more; {
		var frame runtime.Frame

		frame, more = frames.Next()
		stack = append(stack, stackFrame{Function: frame.Function, File: frame.File, Line: frame.Line})
	}

	return stack
}
