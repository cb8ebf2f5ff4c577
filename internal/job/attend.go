package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

const (
	// A program's maps are read at these intervals. Two looks in a row must miss the library, because
	// one may fall in the middle of an exec.
	loadedCheckInterval = 50 * time.Millisecond
	loadedChecks        = 8

	errorFileVariable = "TORCHELASTIC_ERROR_FILE"
	tracebackLines    = 20
)

// attendant watches over a program's ranks while they run.
type attendant struct {
	node  *Node
	stage *stage
	spec  ProgramRequest
	mpi   *mpiChannels
	ranks *launcher.Job

	stoppedFor error // why we stopped them
	interrupts int
	missed     map[int]bool // ranks that lacked the interposer at the last look
}

func (a *attendant) run(ctx context.Context, files launcher.Files) (err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)
	defer signal.Stop(signals)
	if a.ranks, err = launcher.Start(a.stage.plan, files); err != nil {
		return err
	}
	a.mpi.serve(a.ranks)
	a.missed = map[int]bool{}
	interrupted, ending, checks := ctx.Done(), a.ranks.Ending(), 0
	ticker := time.NewTicker(loadedCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-a.ranks.Done():
			return a.verdict()
		case <-ending:
			// The whole story waits for the other ranks' grace, which other nodes must not.
			if ending = nil; a.ranks.Failed() && a.spec.Placement.Fail != nil {
				a.spec.Placement.Fail(&rendezvous.Ending{Status: failure.StatusFailed, Message: "a rank failed on " + launcher.Hostname()})
			}
		case <-interrupted:
			interrupted = nil
			a.stop(context.Cause(ctx), cmp.Or(syscall.Signal(endingOf(context.Cause(ctx)).Signal), syscall.SIGTERM))
		case fault := <-a.mpi.faults:
			a.fail(fault, syscall.SIGTERM)
		case received := <-signals:
			a.relay(received.(syscall.Signal))
		case <-ticker.C:
			if checks++; checks == loadedChecks || len(a.stage.interposer.Libraries) == 0 {
				ticker.Stop()
			}
			if err := a.checkLoaded(); err != nil {
				a.fail(err, syscall.SIGKILL)
			}
		}
	}
}

func (a *attendant) stop(reason error, with syscall.Signal) {
	a.stoppedFor = cmp.Or(a.stoppedFor, reason)
	a.ranks.Stop(with)
}

func (a *attendant) fail(reason error, with syscall.Signal) {
	if a.stoppedFor != nil || a.ranks.Failed() {
		return
	}
	if a.stop(reason, with); a.spec.Placement.Fail != nil {
		a.spec.Placement.Fail(reason)
	}
}

func (a *attendant) relay(received syscall.Signal) {
	switch received {
	case syscall.SIGINT:
		if a.interrupts++; a.interrupts > 1 { // a second Ctrl-C does not wait
			a.ranks.Stop(syscall.SIGKILL)
		}
	case syscall.SIGTSTP: // the ranks have a session of their own, which the terminal does not reach
		a.ranks.Signal(syscall.SIGSTOP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always stop itself
	default:
		if (received == syscall.SIGUSR1 || received == syscall.SIGUSR2) && a.spec.Interposer.Name == "hami" {
			a.node.Log.Warn("HAMi takes this signal over: SIGUSR2 suspends CUDA calls until SIGUSR1", "signal", launcher.SignalName(received))
		}
		a.ranks.Signal(received)
	}
}

// checkLoaded fails for a rank that lacks the interposer now and lacked it the last time too.
func (a *attendant) checkLoaded() error {
	for i, process := range a.ranks.Processes {
		select {
		case <-process.Exited():
			continue
		default:
		}
		err := a.stage.interposer.CheckLoaded(process.PID())
		if err != nil && a.missed[i] {
			return fmt.Errorf("rank %d on %s: %w", a.stage.plan.Specs[i].Rank, launcher.Hostname(), err)
		}
		a.missed[i] = err != nil
	}
	return nil
}

func (a *attendant) verdict() error {
	outcome := a.ranks.Wait()
	if len(outcome.Silent) > 0 {
		return &rendezvous.Ending{Status: failure.StatusTimeout, Message: fmt.Sprintf("%s on %s wrote nothing for the --stall-timeout of %s",
			rendezvous.NameRanks(outcome.Silent), launcher.Hostname(), a.stage.plan.Stall)}
	}
	if f := outcome.Failure; f != nil {
		path, _ := launcher.LookupEnv(a.stage.plan.Specs[f.Rank-a.stage.world.FirstRank].Env, errorFileVariable)
		if traceback, err := readTraceback(path); err == nil {
			f.LastStderr = traceback
		}
	}
	return cmp.Or(outcome.Err(), a.stoppedFor, a.mpi.lastFault())
}

// readTraceback reads the end of what torch's @record wrote.
func readTraceback(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var record struct {
		Message struct {
			ExtraInfo struct {
				Traceback string `json:"py_callstack"`
			}
		}
	}
	if err := json.NewDecoder(io.LimitReader(file, 16<<20)).Decode(&record); err != nil || record.Message.ExtraInfo.Traceback == "" {
		return nil, errors.New("no traceback")
	}
	lines := strings.Split(strings.TrimRight(record.Message.ExtraInfo.Traceback, "\n"), "\n")
	return lines[max(0, len(lines)-tracebackLines):], nil
}
