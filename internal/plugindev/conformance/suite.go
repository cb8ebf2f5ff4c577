// Package conformance checks that a plugin keeps to the protocol. It drives the plugin itself, not
// through the harness, so that each fault is put down to the check that found it.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

// Config says how to try a plugin.
type Config struct {
	Plugin host.Plugin
	// Params are a workload's parameters or an interposer's options.
	Params map[string]string
	Ranks  int
	Device *hardware.Device
	// Timeout bounds the plugin's start, and each call.
	Timeout time.Duration
	// Interposer is put under a workload, and Workload over an interposer. Both are known to be good.
	Interposer, Workload host.Plugin
	Scratch              *launcher.Scratch
	// Stderr takes what plugins print. It must be safe for concurrent use.
	Stderr io.Writer
}

// Verdict is how a check came out.
type Verdict string

// The verdicts. Only Failed fails the suite.
const (
	Passed  Verdict = "ok"
	Warned  Verdict = "warn"
	Failed  Verdict = "FAIL"
	Skipped Verdict = "skip"
)

// Finding is the outcome of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

// warning is a check's error that does not fail the suite.
type warning struct{ error }

func warnf(format string, args ...any) error { return warning{fmt.Errorf(format, args...)} }

type check struct {
	name string
	run  func(context.Context) (detail string, err error)
}

// suite is the state that the checks hand on to one another.
type suite struct {
	Config
	group  *host.Group
	client *host.Client
	job    *pluginpb.Job
	ranks  *ranks
	setup  *interpose.Setup
}

// Check runs the plugin's suite, and reports each finding as it is made. Each check builds on those
// before it, so a failure skips the rest. The error is the failure.
func Check(ctx context.Context, config Config, report func(Finding)) (failure error) {
	s := &suite{Config: config}
	defer s.kill()
	checks := s.workloadChecks()
	if config.Plugin.Kind == host.Interposer {
		checks = s.interposerChecks()
	}
	for _, c := range checks {
		if failure != nil {
			report(Finding{Check: c.name, Verdict: Skipped})
			continue
		}
		detail, err := c.run(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		verdict := Passed
		if _, isWarning := errors.AsType[warning](err); isWarning {
			verdict = Warned
		} else if err != nil {
			verdict, failure = Failed, &Failure{Check: c.name, Err: err}
		}
		if err != nil {
			detail = strings.TrimPrefix(err.Error(), config.Plugin.String()+": ")
		}
		report(Finding{c.name, verdict, detail})
	}
	return failure
}

// Failure is the first check that a plugin failed.
type Failure struct {
	Check string
	Err   error
}

func (f *Failure) Error() string { return f.Check + ": " + f.Err.Error() }

func (s *suite) kill() {
	if s.ranks != nil {
		s.ranks.group.Kill()
	}
	if s.group != nil {
		s.group.Kill()
	}
}

func (c Config) options() host.Options {
	return host.Options{Scratch: c.Scratch, Stderr: c.Stderr, Log: hclog.NewNullLogger(), StartTimeout: c.Timeout}
}

// env is a rank's environment before any interposer.
func (c Config) env() []string { return launcher.MergeEnv(os.Environ(), c.Device.Env) }

func (s *suite) handshake(ctx context.Context) (_ string, err error) {
	began := time.Now()
	s.group, err = host.Start(ctx, s.Plugin, launcher.Plan{Specs: make([]launcher.Spec, 1), Env: os.Environ()}, s.options())
	return fmt.Sprintf("protocol version %d, after %s", pluginpb.Handshake.ProtocolVersion, time.Since(began).Round(time.Millisecond)), err
}

func (s *suite) describe(ctx context.Context) (_ string, err error) {
	if s.client, err = s.group.Describe(ctx, s.Timeout); err != nil {
		return "", err
	}
	description := s.client.Description
	if description.GetSummary() == "" {
		return "", warnf("it has no summary for `gorun list`")
	} else if s.Plugin.Kind == host.Interposer {
		return units.Count(len(description.GetParams()), "option"), nil
	}
	return units.Count(len(description.GetParams()), "parameter") + ", " + units.Count(len(description.GetCases()), "case"), nil
}

// shutDown fails a plugin that has to be killed, which would cost every run that wait.
func shutDown(group *host.Group) error {
	if err := group.Close(); err != nil {
		return fmt.Errorf("asked to shut down: %w", err)
	} else if group.WasKilled() {
		return errors.New("it did not exit when asked, and was killed; it must serve plugin.GRPCController/Shutdown, and leave no thread running")
	}
	return nil
}
