package isolate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
)

const shell = "/bin/sh"

// Programs are the tenants that are shell commands, and how they are measured.
type Programs struct {
	// A victim runs to its end in each measurement. A neighbour must run until it is stopped.
	Victims    []string
	Neighbours []string

	// Metric finds a victim's time, or with HigherIsBetter its rate. If it is nil, the wall clock is used.
	Metric         *regexp.Regexp
	HigherIsBetter bool
	// P99Metric finds a victim's p99 latency. If it is nil, that is not judged.
	P99Metric *regexp.Regexp

	// A neighbour is at work once it has printed a line that matches Ready or, if that is nil, after Warmup.
	Ready  *regexp.Regexp
	Warmup time.Duration

	// Timeout limits a victim's run, and the wait for Ready.
	Timeout time.Duration
}

func (p Programs) check() error {
	isBlank := func(command string) bool { return strings.TrimSpace(command) == "" }

	switch {
	case slices.ContainsFunc(slices.Concat(p.Victims, p.Neighbours), isBlank):
		return failure.Usagef("a program is empty; give a shell command, such as 'python train.py'")
	case len(p.Victims) == 0 && (p.Metric != nil || p.P99Metric != nil):
		return failure.Usagef("--metric and --p99-metric read a program's output; add --victim-program COMMAND")
	case p.HigherIsBetter && p.Metric == nil:
		return failure.Usagef("--higher-is-better describes a metric; add --metric REGEX")
	case len(p.Neighbours) == 0 && p.Ready != nil:
		return failure.Usagef("--neighbour-ready reads a program's output; add --neighbour-program COMMAND")
	default:
		return nil
	}
}

// describe returns the programs as the result records them, with a name for each. It is nil if there are none.
func (p Programs) describe(workloads []string) *results.IsolatedPrograms {
	if len(p.Victims)+len(p.Neighbours) == 0 {
		return nil
	}

	described := &results.IsolatedPrograms{HigherIsBetter: p.HigherIsBetter}
	if p.Metric != nil {
		described.Metric = p.Metric.String()
	}

	if p.P99Metric != nil {
		described.P99Metric = p.P99Metric.String()
	}

	taken := append([]string{results.Alone}, workloads...)

	name := func(commands []string) []results.NamedCommand {
		named := []results.NamedCommand{}

		for _, command := range commands {
			base := programName(secret.Redact("", command))

			name := base
			for number := 2; slices.Contains(taken, name); number++ {
				name = fmt.Sprintf("%s#%d", base, number)
			}

			taken = append(taken, name)
			named = append(named, results.NamedCommand{Name: name, Command: secret.Redact("", command)})
		}

		return named
	}

	described.Victims = name(p.Victims)
	described.Neighbours = name(p.Neighbours)

	return described
}

// programName calls a command after its script or its program: the first word that is not a flag,
// a variable or an interpreter.
func programName(command string) string {
	interpreter := regexp.MustCompile(`^(python[\d.]*|(ba)?sh|env|exec|torchrun)$`)

	for word := range strings.FieldsSeq(command) {
		name := filepath.Base(strings.Trim(word, `'";`))
		isFlagOrVariable := strings.HasPrefix(word, "-") || strings.Contains(word, "=")

		if strings.ContainsFunc(name, unicode.IsLetter) && !isFlagOrVariable && !interpreter.MatchString(name) {
			return name
		}
	}

	return trial.ProgramCase
}

// planPrograms makes a job of each of a role's commands.
func (e *Experiment) planPrograms(ctx context.Context, r role, request job.Request) ([]*trial.Variant, error) {
	if e.Result.Programs == nil {
		return nil, nil
	}

	programs := e.Request.Programs

	commands, named := programs.Victims, e.Result.Programs.Victims
	if r == neighbourRole {
		commands, named = programs.Neighbours, e.Result.Programs.Neighbours
	}

	var jobs []*trial.Variant

	for i, command := range commands {
		program := &trial.Program{
			Path:    shell,
			Args:    []string{"sh", "-c", command},
			Metric:  programs.Metric,
			Timeout: programs.Timeout,
		}

		variant, err := trial.PlanProgram(ctx, e.node, request, program)
		if err != nil {
			return nil, explainRefusal(variant, err)
		}

		variant.Header.Workload = named[i].Name
		variant.Request.JobName = named[i].Name
		jobs = append(jobs, variant)
		e.warn(variant.Header.Warnings...)
	}

	return jobs, nil
}

// programTenant is a program, which is started afresh for each measurement.
type programTenant struct {
	*Experiment
	group   *trial.Group
	variant *trial.Variant
}

func (p programTenant) name() string {
	return p.variant.Header.Workload
}

func (p programTenant) interposerLabel() string {
	return p.variant.Request.Interposer.Label
}

// newLog returns a file that is gone once it is closed.
func (p programTenant) newLog() (*os.File, error) {
	dir, err := p.node.Scratch.Subdir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	return os.OpenFile(filepath.Join(dir, "log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
}

// measure runs the program to its end. Its figures are in its own unit, which only ratios are made of.
func (p programTenant) measure(ctx context.Context, _ time.Duration, _ bool) (timing, error) {
	log, err := p.newLog()
	if err != nil {
		return timing{}, err
	}
	defer log.Close()

	began := time.Now()
	ran := p.group.RunProgram(ctx, p.variant, log)
	got := timing{wall: time.Since(began)}

	if err := p.checkEvidence(ran); err != nil {
		return timing{}, err
	}

	got.mean = ran.Values[trial.ProgramCase][0]
	if p.Request.Programs.HigherIsBetter {
		got.mean = 1 / got.mean
	}

	if pattern := p.Request.Programs.P99Metric; pattern != nil {
		got.p99, err = trial.MetricInFile(log, "--p99-metric", pattern)
	}

	return got, err
}

// starvationTime scales the whole run, since a program's steps cannot be seen.
func (p programTenant) starvationTime(_ time.Duration, share float64, baseline, alone timing) time.Duration {
	expected := max(time.Duration(float64(baseline.wall)/share), alone.wall)

	// The neighbour must give way in time for the victim to finish.
	return max(minStarvationTime, min(starvationFactor*expected, max(p.Request.Programs.Timeout/2, 2*expected)))
}

// checkEvidence returns the failure of a run that has ended, and notes a program that used no GPU.
func (p programTenant) checkEvidence(ran *trial.Trial) error {
	if ran.Err != nil {
		return ran.Err
	}

	if ran.Driver == results.NoDevice {
		results.Warn(&p.Result.Programs.WithoutCUDA, p.name())
		p.warn(p.name() + " was not seen to load a CUDA driver, so its pairings say nothing of isolation")

		return nil
	}

	if ran.Request.Interposer.Name != interpose.None && !ran.Result.Interposer.Loaded {
		return errors.New("the process that used CUDA did not have the interposer; a wrapper may drop LD_PRELOAD")
	}

	return nil
}

// programLoad is a neighbour that is a program. It is paused by ending it, and resumed by starting it again.
type programLoad struct {
	programTenant
	log     *os.File
	running *trial.Background
}

func (p programTenant) startLoad(ctx context.Context) (load, error) {
	l := &programLoad{programTenant: p}

	return l, l.start(ctx)
}

// start returns once the program is at work. If it fails, the program has ended.
func (l *programLoad) start(ctx context.Context) error {
	log, err := l.newLog()
	if err != nil {
		return err
	}

	l.log = log
	l.running = l.group.StartProgram(ctx, l.variant, log)

	if err := l.awaitWork(); err != nil {
		_ = l.finish(ctx) // the first error is the cause

		return err
	}

	return nil
}

func (l *programLoad) awaitWork() error {
	if ready := l.Request.Programs.Ready; ready != nil {
		return l.running.AwaitOutput(ready)
	}

	select {
	case <-l.running.Ended():
		return l.running.Wait()
	case <-time.After(l.Request.Programs.Warmup):
		return nil
	}
}

func (l *programLoad) pause() {
	l.running.Stop()
}

func (l *programLoad) resume(ctx context.Context) error {
	if err := l.finish(ctx); err != nil {
		return err
	}

	return l.start(ctx)
}

func (l *programLoad) checkRunning(context.Context) error {
	select {
	case <-l.running.Ended():
		return l.running.Wait()
	default:
		return nil
	}
}

func (l *programLoad) finish(context.Context) error {
	defer l.log.Close()

	l.running.Stop()

	if err := l.running.Wait(); err != nil {
		return err
	}

	return l.checkEvidence(l.running.Trial)
}
