package cli

import (
	"strings"
	"time"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/units"
)

// endAfter applies --timeout to the whole command, from its start: a plugin can hang before any rank
// runs, and a reader can block the result after. Zero sets no limit.
func (in *invocation) endAfter(timeout time.Duration) {
	if timeout > 0 {
		time.AfterFunc(timeout-time.Since(in.started), func() { in.cancel(job.TimedOut(timeout)) })
	}
}

// findTimeout returns the last --timeout among flags that have not been parsed yet, or zero. A bad value
// is left for the parser to report.
func findTimeout(args []string) time.Duration {
	var value string

	for i, arg := range args {
		name, hasValue := flagName(arg)

		switch {
		case name != "timeout":
		case hasValue:
			_, value, _ = strings.Cut(arg, "=")
		case i+1 < len(args):
			value = args[i+1]
		}
	}

	timeout, err := units.ParseSpan(value)
	if err != nil {
		return 0
	}

	return timeout
}
