// Package conformance checks that a plugin follows the protocol. It is behind `gorun plugin check` and
// package plugintest.
//
// A suite is a list of checks that take the plugin through its life, from handshake to shutdown: one list for
// workloads, and one for interposers. The suite calls the plugin directly, not through the measuring harness,
// so that each fault is reported under the check that found it.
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

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

// Config says how to test a plugin.
type Config struct {
	Plugin host.Plugin
	// Params are a workload's parameters or an interposer's options.
	Params map[string]string
	Ranks  int
	Device *hardware.Device
	// Timeout bounds the plugin's start, and each call.
	Timeout time.Duration
	// Interposer is a trusted interposer, under which a workload is tested.
	Interposer host.Plugin
	// Workload is a trusted workload, with which an interposer is tested.
	Workload host.Plugin
	Scratch  *launcher.Scratch
	// Stderr receives what plugins print. It must be safe for concurrent use.
	Stderr io.Writer
}

func (c Config) hostOptions() host.Options {
	return host.Options{Scratch: c.Scratch, Stderr: c.Stderr, Log: hclog.NewNullLogger(), StartTimeout: c.Timeout}
}

// baseEnv is a rank's environment before any interposer's variables.
func (c Config) baseEnv() []string {
	return launcher.MergeEnv(os.Environ(), c.Device.Env)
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

// Failure is the first check that a plugin failed. It does not unwrap, so the exit status is 1
// whatever the cause.
type Failure struct {
	Check string
	Err   error
}

func (f *Failure) Error() string {
	return f.Check + ": " + f.Err.Error()
}

// warning is a check's error that does not fail the suite.
type warning struct{ error }

func warnf(format string, args ...any) error {
	return warning{fmt.Errorf(format, args...)}
}

type check struct {
	name string
	// run returns the detail to show if the check passes, or else an error or a warning.
	run func(context.Context) (detail string, err error)
}

// suite is the state that each check leaves for the next.
type suite struct {
	Config

	group  *host.Group      // the plugin's first process
	client *host.Client     // of that process
	job    *pluginpb.Job    // for a workload: the job, as planned
	ranks  *ranks           // for a workload: its running ranks
	setup  *interpose.Setup // for an interposer: a job without limits, as prepared
}

// Check runs the plugin's suite, and reports each finding as it is made. Each check builds on those
// before it, so a failure skips the rest. The error is a [*Failure], unless ctx ended.
func Check(ctx context.Context, config Config, report func(Finding)) error {
	s := &suite{Config: config}
	defer s.killProcesses()

	checks := s.workloadChecks()
	if config.Plugin.Kind == host.Interposer {
		checks = s.interposerChecks()
	}

	for i, check := range checks {
		detail, err := check.run(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}

		finding := s.newFinding(check.name, detail, err)
		report(finding)

		if finding.Verdict == Failed {
			for _, skipped := range checks[i+1:] {
				report(Finding{Check: skipped.name, Verdict: Skipped})
			}

			return &Failure{Check: check.name, Err: err}
		}
	}

	return nil
}

func (s *suite) newFinding(name, detail string, err error) Finding {
	if err == nil {
		return Finding{Check: name, Verdict: Passed, Detail: detail}
	}

	verdict := Failed
	if _, isWarning := errors.AsType[warning](err); isWarning {
		verdict = Warned
	}

	return Finding{Check: name, Verdict: verdict, Detail: s.withoutPluginName(err.Error())}
}

// withoutPluginName shortens a message that begins with the plugin's name, which every finding is about.
func (s *suite) withoutPluginName(message string) string {
	for _, separator := range []string{": ", " "} {
		if rest, found := strings.CutPrefix(message, s.Plugin.String()+separator); found {
			return rest
		}
	}

	return message
}

func (s *suite) killProcesses() {
	if s.ranks != nil {
		s.ranks.group.Kill()
	}

	if s.group != nil {
		s.group.Kill()
	}
}

func (s *suite) checkHandshake(ctx context.Context) (string, error) {
	start := time.Now()
	plan := launcher.Plan{Specs: make([]launcher.Spec, 1), Env: os.Environ()}

	group, err := host.Start(ctx, s.Plugin, plan, s.hostOptions())
	if err != nil {
		return "", err
	}

	s.group = group
	elapsed := time.Since(start).Round(time.Millisecond)

	return fmt.Sprintf("protocol version %d, after %s", pluginpb.Handshake.ProtocolVersion, elapsed), nil
}

func (s *suite) checkDescribe(ctx context.Context) (string, error) {
	client, err := s.group.Describe(ctx, s.Timeout)
	if err != nil {
		return "", err
	}

	s.client = client

	description := client.Description
	if description.GetSummary() == "" {
		return "", warnf("it has no summary for `gorun list`")
	}

	params := len(description.GetParams())
	if s.Plugin.Kind == host.Interposer {
		return units.Count(params, "option"), nil
	}

	return units.Count(params, "parameter") + ", " + units.Count(len(description.GetCases()), "case"), nil
}

// withJobAdvice tells the user, if the plugin refused the job, how to test it with another.
func withJobAdvice(err error) error {
	if failure.IsUsage(err) {
		return fmt.Errorf("%w; --param, --nproc and --device set the job that is tried", err)
	}

	return err
}

// shutDown asks a plugin to exit. It is an error if the plugin has to be killed, since every run would then wait.
func shutDown(group *host.Group) error {
	if err := group.Close(); err != nil {
		return fmt.Errorf("asked to shut down: %w", err)
	}

	if group.WasKilled() {
		return errors.New("it did not exit when asked, and was killed; " +
			"it must serve plugin.GRPCController/Shutdown, and leave no thread running")
	}

	return nil
}
