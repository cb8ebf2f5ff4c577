package launcher

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"

	"golang.org/x/sys/unix"
)

// SuperviseIfAsked must be the first call in main. It returns false at once, unless [Start] started
// this process as a supervisor. Then it runs the job and returns true, and the program must exit.
func SuperviseIfAsked() bool {
	if len(os.Args) != 1 || os.Args[0] != supervisorName {
		return false
	}

	if err := supervise(); err != nil {
		fmt.Fprintf(os.Stderr, "gorun: supervisor: %v\n", err)
	}

	return true
}

// supervise is the supervisor's main function.
func supervise() error {
	_ = os.WriteFile("/proc/self/comm", []byte(supervisorName), 0) // the name that ps shows

	delayGarbageCollection()

	// This waits for a new thread, so it goes on beside the reading of the plan.
	var catching sync.WaitGroup

	catching.Go(surviveSignals)

	if err := becomeSubreaper(); err != nil {
		return err
	}

	unix.CloseOnExec(controlFD)
	inherited := inheritedDescriptors() // before the channels arrive, and make the list long

	socket := pollableSocket(controlFD)
	control := &fileReceiver{socket: socket}
	decoder := gob.NewDecoder(control)
	events := gob.NewEncoder(socket)

	// gob is slow with its first message. A standby has time for that now. If the caller is gone, the read says so.
	_ = events.Encode(event{})

	oomKills := countOOMKills(ownCgroupFile, cgroupRoot)

	start, err := readPlan(decoder)
	if errors.Is(err, unix.EMFILE) {
		return explainResourceLimit(err)
	}

	if err != nil {
		return nil // the caller has died, or has no job after all
	}

	given := inheritance{channels: control.received, descriptors: inherited, timerSlack: start.TimerSlack}

	catching.Wait()

	commands := make(chan command)
	go readCommands(decoder, commands)

	newSupervisor(*start.Plan, given, oomKills, commands, events).run()

	return nil
}

// delayGarbageCollection keeps the first collection, which holds up every start for milliseconds, out of the start
// of a job of ordinary size. The heap grows with GOMAXPROCS, since each processor has memory set aside for it.
func delayGarbageCollection() {
	const gcPercent = 200 // the first collection comes at 8 MB, and not at 4

	debug.SetGCPercent(gcPercent)
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), maxSpawnThreads))
}

// readPlan reads what [Job.sendPlan] sends. It returns the last command, whose plan then has all of the specs.
func readPlan(decoder *gob.Decoder) (command, error) {
	var specs []Spec

	for {
		var c command
		if err := decoder.Decode(&c); err != nil {
			return command{}, err
		}

		specs = append(specs, c.Specs...)

		if c.Plan != nil {
			c.Plan.Specs = specs

			return c, nil
		}
	}
}

// surviveSignals keeps the supervisor alive when a scheduler signals every process of a job: the caller
// decides what each signal means. The signals are caught, not ignored, because the processes would
// inherit that. SIGHUP stays ignored if it was, as under nohup.
func surviveSignals() {
	discarded := make(chan os.Signal, 1)
	signal.Notify(discarded, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGPIPE)

	if !signal.Ignored(unix.SIGHUP) {
		signal.Notify(discarded, unix.SIGHUP)
	}
}

// readCommands delivers the caller's commands, and closes the channel when the caller is gone.
func readCommands(decoder *gob.Decoder, commands chan<- command) {
	defer close(commands)

	for {
		var c command
		if err := decoder.Decode(&c); err != nil {
			return
		}

		commands <- c
	}
}
