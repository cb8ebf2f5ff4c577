package launcher

import (
	"slices"
	"strings"
	"sync"
)

const (
	tailBytes = 8 << 10
	tailLines = 10
)

// tail keeps the end of a process's standard error, to quote if the process fails.
type tail struct {
	mu   sync.Mutex
	text []byte // at most tailBytes
}

func (t *tail) write(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()

	data = data[max(0, len(data)-tailBytes):]
	excess := max(0, len(t.text)+len(data)-tailBytes)

	t.text = append(slices.Delete(t.text, 0, excess), data...)
}

// lines returns the few lines that best explain a failure. Usually those are the last.
func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()

	var lines []string

	for line := range strings.Lines(strings.ToValidUTF8(string(t.text), "?")) {
		line = strings.TrimRight(line, " \t\r\n")
		// A progress bar redraws itself after a carriage return. Only its last state is worth showing.
		line = line[strings.LastIndexByte(line, '\r')+1:]

		if line != "" {
			lines = append(lines, line)
		}
	}

	// Go prints the cause of a crash before the stack, where Python prints it after.
	cause := slices.IndexFunc(lines, isGoCrashCause)
	if cause >= 0 && slices.ContainsFunc(lines[cause:], isGoStackHeader) {
		return lines[cause:min(len(lines), cause+tailLines)]
	}

	return lines[max(0, len(lines)-tailLines):]
}

func isGoCrashCause(line string) bool {
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
}

// isGoStackHeader recognises a line such as "goroutine 1 [running]:".
func isGoStackHeader(line string) bool {
	rest, hasPrefix := strings.CutPrefix(line, "goroutine ")
	afterID := strings.TrimLeft(rest, "0123456789")

	return hasPrefix && afterID != rest && strings.HasPrefix(afterID, " ")
}
