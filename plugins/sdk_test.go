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

const servedVariable = "TEST_SERVES"

// The documentation's examples are whole plugins, so they are run as such.
var served = map[string]func(){
	"sum": ExampleServeWorkload, "upload": ExampleServeWorkload_device, "loading": ExampleServeInterposer, "faulty": serveFaulty,
}

func TestMain(m *testing.M) { plugintest.Main(m, served[os.Getenv(servedVariable)]) }

func TestExamplesConform(t *testing.T) {
	for name, check := range map[string]func(testing.TB, plugintest.Job){
		"sum": plugintest.CheckWorkload, "upload": plugintest.CheckWorkload, "loading": plugintest.CheckInterposer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(servedVariable, name)
			check(t, plugintest.Job{Ranks: 3})
		})
	}
}

func TestRunReturnsWhatEachRankReported(t *testing.T) {
	t.Setenv(servedVariable, "upload")
	cases, err := plugintest.Run(t, plugintest.Job{Params: plugins.Params{"bytes": "4k"}}, 4)
	if err != nil {
		t.Fatal(err)
	}
	c := cases["upload"]
	if rank := c.Ranks[1]; !c.Verified || len(rank.Steps) != 4 || rank.Phases["upload"][3] <= 0 || rank.Counters["collectives"] != 4 {
		t.Errorf("%+v", c)
	}
}

func serveFaulty() {
	plugins.ServeWorkload(plugins.Workload{
		Name:   "faulty",
		Params: []plugins.Param{plugins.String("in", "nothing", "").OneOf("nothing", "plan", "step", "verify", "teardown", "meeting")},
		Plan: func(job plugins.Job) (plugins.Plan, error) {
			if job.Params.String("in") == "plan" {
				return plugins.Plan{}, errors.New("no such job")
			}
			return plugins.Plan{}, nil
		},
		Setup: func(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
			in, thread := rank.Params.String("in"), syscall.Gettid()
			check := func(place string) error {
				if in == place || syscall.Gettid() != thread {
					return errors.New("a fault in " + place)
				}
				return nil
			}
			rank.Defer(func() error { return check("teardown") })
			if in == "meeting" && rank.Rank == 0 {
				return nil, rank.Store.Barrier(ctx, "alone")
			}
			return map[string]plugins.Case{"faulty": {
				Step:   func(*plugins.Step) error { return check("step") },
				Verify: func(context.Context) error { return check("verify") },
			}}, nil
		},
	})
}

func TestCallsStayOnOneThreadAndTheirErrorsArrive(t *testing.T) {
	t.Setenv(servedVariable, "faulty")
	for in, want := range map[string]string{
		"nothing": "", "plan": "no such job", "step": "a fault in step", "verify": "a fault in verify", "teardown": "a fault in teardown",
		"meeting": "missing rank 1", "nowhere": `unknown value "nowhere"`,
	} {
		_, err := plugintest.Run(t, plugintest.Job{Params: plugins.Params{"in": in}, Timeout: 5 * time.Second}, 50)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("a fault in %s: got %v, want %q", in, err, want)
		}
	}
}
