package plugins_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/plugintest"
)

// servedVariable chooses the plugin that the test binary serves.
const servedVariable = "TEST_SERVES"

// The documentation's examples are whole plugins, so they are run as such.
var servers = map[string]func(){
	"sum":     ExampleServeWorkload,
	"upload":  ExampleServeWorkload_device,
	"loading": ExampleServeInterposer,
	"faulty":  serveFaulty,
}

func TestMain(m *testing.M) {
	plugintest.Main(m, servers[os.Getenv(servedVariable)])
}

func TestExamplesConform(t *testing.T) {
	checks := map[string]func(testing.TB, plugintest.Job){
		"sum":     plugintest.CheckWorkload,
		"upload":  plugintest.CheckWorkload,
		"loading": plugintest.CheckInterposer,
	}

	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Setenv(servedVariable, name)
			check(t, plugintest.Job{Ranks: 3})
		})
	}
}

func TestRunReturnsWhatEachRankReported(t *testing.T) {
	const steps = 4

	t.Setenv(servedVariable, "upload")

	cases, err := plugintest.Run(t, plugintest.Job{Params: plugins.Params{"bytes": "4k"}}, steps)
	if err != nil {
		t.Fatal(err)
	}

	if !cases["upload"].Verified {
		t.Error("the case is not verified")
	}

	rank := cases["upload"].Ranks[1]
	if len(rank.Steps) != steps {
		t.Errorf("got %d step times, want %d", len(rank.Steps), steps)
	}

	if got := rank.Phases["upload"][steps-1]; got <= 0 {
		t.Errorf("the last upload phase took %s", got)
	}

	if got := rank.Counters["collectives"]; got != steps {
		t.Errorf("got %d collectives, want %d", got, steps)
	}
}

// serveFaulty serves a workload that fails where its parameter says, and wherever it is called on a new thread.
func serveFaulty() {
	places := []string{"nothing", "plan", "step", "verify", "teardown", "barrier"}

	plugins.ServeWorkload(plugins.Workload{
		Name:   "faulty",
		Params: []plugins.Param{plugins.String("in", "nothing", "where to fail").OneOf(places...)},
		Plan: func(job plugins.Job) (plugins.Plan, error) {
			if job.Params.String("in") == "plan" {
				return plugins.Plan{}, errors.New("no such job")
			}

			return plugins.Plan{}, nil
		},
		Setup: setUpFaulty,
	})
}

func setUpFaulty(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	faultyPlace := rank.Params.String("in")
	setupThread := syscall.Gettid()

	check := func(place string) error {
		if syscall.Gettid() != setupThread {
			return errors.New(place + " ran on another thread")
		}

		if place == faultyPlace {
			return errors.New("a fault in " + place)
		}

		return nil
	}

	rank.Defer(func() error { return check("teardown") })

	if faultyPlace == "barrier" && rank.Rank == 0 {
		return nil, rank.Store.Barrier(ctx, "alone")
	}

	return map[string]plugins.Case{"faulty": {
		Step:   func(*plugins.Step) error { return check("step") },
		Verify: func(context.Context) error { return check("verify") },
	}}, nil
}

func TestCallsStayOnOneThread(t *testing.T) {
	t.Setenv(servedVariable, "faulty")

	if _, err := plugintest.Run(t, plugintest.Job{}, 50); err != nil {
		t.Error(err)
	}
}

func TestErrorsReachTheHost(t *testing.T) {
	t.Setenv(servedVariable, "faulty")

	tests := []struct {
		place   string
		want    string
		timeout time.Duration // zero is the default
	}{
		{place: "plan", want: "no such job"},
		{place: "step", want: "a fault in step"},
		{place: "verify", want: "a fault in verify"},
		{place: "teardown", want: "a fault in teardown"},
		{place: "barrier", want: "missing rank 1", timeout: 5 * time.Second},
		{place: "nowhere", want: `unknown value "nowhere"`},
	}

	for _, test := range tests {
		job := plugintest.Job{Params: plugins.Params{"in": test.place}, Timeout: test.timeout}

		_, err := plugintest.Run(t, job, 1)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("a fault in %s: got %v, want %q", test.place, err, test.want)
		}
	}
}
