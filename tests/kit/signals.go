package kit

import (
	"os"
	"os/signal"
	"syscall"
)

// Tests that run under nohup, or in a shell's background, inherit ignored signals, and every gorun that they start
// would ignore them too. Catching and dropping such a signal is the same for this process, but is not inherited.
func init() {
	for _, inherited := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(inherited) {
			signal.Notify(make(chan os.Signal, 1), inherited)
		}
	}
}
