package job

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"time"
)

const (
	// shutdownPatience is how long a stopped command has to return once its ranks are gone. It covers the
	// bounded waits for plugins. Another signal cuts it to hurriedPatience.
	shutdownPatience = 10 * time.Second
	hurriedPatience  = 2 * time.Second

	overdueCheckInterval = 100 * time.Millisecond
)

// waitsForRanks counts this process's waits for ranks, here or on other nodes. Their grace bounds each one.
var waitsForRanks atomic.Int32

// WaitForRanks runs a wait for ranks that other processes have started. It must bound itself, since [Overdue] does
// not count its time.
func WaitForRanks(wait func() error) error {
	waitsForRanks.Add(1)
	defer waitsForRanks.Add(-1)

	return wait()
}

// Overdue returns a channel that is closed if a command is still running well after ctx has stopped it.
// It is then blocked in a call that nothing can interrupt: on a named pipe, a hung file system or a
// driver. The process may simply exit, since supervisors and the scratch directory's guard clean up.
func Overdue(ctx context.Context) <-chan struct{} {
	overdue := make(chan struct{})

	context.AfterFunc(ctx, func() {
		waitOutPatience()
		close(overdue)
	})

	return overdue
}

func waitOutPatience() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals()...)

	defer signal.Stop(signals)

	patience := shutdownPatience
	checks := time.Tick(overdueCheckInterval)

	for waited := time.Duration(0); waited < patience; {
		select {
		case <-signals:
			patience = min(patience, waited+hurriedPatience)
		case <-checks:
			if waitsForRanks.Load() == 0 {
				waited += overdueCheckInterval
			}
		}
	}
}
