package hardware

import (
	"os"
	"strings"
	"sync"
)

// Processor returns the model name of the host's CPU, or "" on an architecture that gives none.
func Processor() string {
	return processorName()
}

var processorName = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	_, rest, _ := strings.Cut(string(info), "model name")
	line, _, _ := strings.Cut(rest, "\n")

	return strings.Trim(line, " \t:")
})
