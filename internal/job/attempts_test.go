package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

func shell(ranks int, script string) ProgramRequest {
	return ProgramRequest{Request: plainRequest(ranks), Name: "sh", Path: "/bin/sh", Args: []string{"sh", "-c", script}}
}

func TestOnlyARanksFailureIsRestarted(t *testing.T) {
	exited := &launcher.Failure{Rank: 3, Exit: launcher.Exit{Code: 7}}
	killed := &launcher.Failure{Rank: 3, Exit: launcher.Exit{Signal: syscall.SIGKILL}}

	for _, test := range []struct {
		err      error
		kind     failure.Kind
		status   int
		attempts int
	}{
		{fmt.Errorf("workload: %w", exited), failure.RankExited, 7, 3},
		{killed, failure.RankFailed, 137, 3},
		{failure.Errorf(failure.Stall, "a step stalled"), failure.Stall, 124, 3},
		{failure.Errorf(failure.Timeout, "out of time"), failure.Timeout, 124, 1},
		{failure.Usagef("a bad flag"), failure.Usage, 2, 1},
		{interruptedBy(syscall.SIGINT), failure.Interrupted, 130, 1},
		{launcher.ErrOutputClosed, failure.OutputClosed, 141, 1},
		{errors.New("a wrong answer, though it exited with status 1"), failure.Other, 1, 1},
	} {
		attempts := 0
		attempt := func(_ context.Context, placement Placement) error {
			if placement.World.Attempt != attempts {
				t.Errorf("attempt %d is numbered %d", attempts, placement.World.Attempt)
			}

			attempts++

			return test.err
		}

		err := newTestNode(t).Attempt(t.Context(), Launch{MaxRestarts: 2}, plainRequest(1), attempt)
		if !failure.Is(err, test.kind) || failure.Status(err) != test.status || attempts != test.attempts {
			t.Errorf("%v: got %v with status %d after %d attempts", test.err, err, failure.Status(err), attempts)
		}
	}
}

func TestRestartsBackOffUntilTheJobIsStopped(t *testing.T) {
	node := newTestNode(t)

	synctest.Test(t, func(t *testing.T) {
		var starts []time.Duration

		began := time.Now()
		attempt := func(context.Context, Placement) error {
			starts = append(starts, time.Since(began))

			return failure.Errorf(failure.RankExited, "planted")
		}

		err := node.Attempt(t.Context(), Launch{MaxRestarts: 20, Timeout: 2 * time.Second}, plainRequest(1), attempt)

		if got := fmt.Sprint(starts, time.Since(began)); got != "[0s 100ms 300ms 700ms 1.5s] 2s" {
			t.Errorf("the attempts began, and the job ended, at %s", got)
		}

		if !failure.Is(err, failure.Timeout) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAJobSucceedsOnALaterAttempt(t *testing.T) {
	var output strings.Builder

	program := shell(1, `echo $TORCHELASTIC_RESTART_COUNT; [ $TORCHELASTIC_RESTART_COUNT = 2 ]`)

	err := newTestNode(t).LaunchProgram(t.Context(), Launch{MaxRestarts: 5}, program, launcher.Files{Stdout: &output})
	if err != nil || output.String() != "0\n1\n2\n" {
		t.Errorf("error %v, output %q", err, &output)
	}
}

func TestAFailureNamesItsRankAndThePythonThatRanIt(t *testing.T) {
	program := shell(3, `[ $RANK = 2 ] && exit 9; exec sleep 600`)
	program.Python = "/opt/python, from PYTHON_EXEC"

	err := newTestNode(t).LaunchProgram(t.Context(), Launch{}, program, launcher.Files{})

	failed, _ := errors.AsType[*failure.Error](err)
	if failed == nil || failed.Rank != 2 || failed.Host != launcher.Hostname() || failed.ExitStatus() != 9 {
		t.Fatalf("got %#v", err)
	}

	if !strings.HasSuffix(err.Error(), "Python was "+program.Python) {
		t.Errorf("got %q", err)
	}
}

func TestASilentRankIsAStall(t *testing.T) {
	program := shell(1, "exec sleep 600")
	program.Stall = 10 * time.Millisecond

	_, err := newTestNode(t).RunProgram(t.Context(), program, launcher.Files{})
	if !failure.Is(err, failure.Stall) || endingOf(err).Final {
		t.Errorf("got %#v", err)
	}
}

func TestATimeoutStopsTheRanksAndUsesNoRestart(t *testing.T) {
	node := newTestNode(t)
	node.Say = func(message string) { t.Errorf("restarted: %s", message) }
	launch := Launch{MaxRestarts: 3, Timeout: 10 * time.Millisecond}

	err := node.LaunchProgram(t.Context(), launch, shell(2, "exec sleep 600"), launcher.Files{})
	if !failure.Is(err, failure.Timeout) {
		t.Errorf("got %#v", err)
	}
}

func TestANodesRanksFollowThoseOfTheNodesBefore(t *testing.T) {
	world := Placement{World: launcher.World{Node: 2}}.Resized([]int{4, 1, 3, 2}).World

	want := launcher.World{Node: 2, Nodes: 4, Size: 10, LocalSize: 3, FirstRank: 5}
	if world != want {
		t.Errorf("got %+v", world)
	}
}
