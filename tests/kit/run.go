package kit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/measure/results"
)

const (
	// commandTimeout keeps one hung command from using up the whole test run's time.
	commandTimeout = 4 * time.Minute
	// pipeTimeout bounds the wait for output after a command exits, in case a descendant holds its pipes open.
	pipeTimeout = time.Second
)

// NoStatus is the Status of a command that could not start, was killed, or left its pipes open.
const NoStatus = -1

// Output is what a command printed, and its exit status.
type Output struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a command, with env added to this process's environment.
func Run(env []string, argv ...string) Output {
	wait := Start(env, argv...)
	return wait()
}

// Start starts a command that first waits for something, such as its turn. Its time limit begins only when the
// returned function is called, which waits for it to end.
func Start(env []string, argv ...string) (wait func() Output) {
	return startWithLateLimit(func(ctx context.Context) Output { return run(ctx, env, argv) })
}

func startWithLateLimit(work func(context.Context) Output) (wait func() Output) {
	ctx, cancel := context.WithCancel(context.Background())
	output := make(chan Output, 1)

	go func() {
		defer cancel()
		output <- work(ctx)
	}()

	return func() Output {
		defer time.AfterFunc(commandTimeout, cancel).Stop()
		return <-output
	}
}

func run(ctx context.Context, env, argv []string) Output {
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Env = append(os.Environ(), env...)
	command.Stdout = &stdout
	command.Stderr = &stderr
	command.WaitDelay = pipeTimeout

	err := command.Run()
	output := Output{Stdout: stdout.String(), Stderr: stderr.String()}
	if err == nil {
		return output
	}

	if exit, isExit := errors.AsType[*exec.ExitError](err); isExit && exit.Exited() {
		output.Status = exit.ExitCode()
		return output
	}
	output.Status = NoStatus
	output.Stderr += err.Error()
	return output
}

// Err returns nil if the command succeeded, and otherwise an error with all that it printed.
func (o Output) Err() error {
	if o.Status == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d\n%s%s", o.Status, o.Stdout, o.Stderr)
}

// Numbers returns every number that the command printed as key=NUMBER. It is an error if there is none.
func (o Output) Numbers(key string) ([]float64, error) {
	pattern := regexp.MustCompile(`\b` + key + `=(\S+)`)

	var numbers []float64
	for _, match := range pattern.FindAllStringSubmatch(o.Stdout, -1) {
		if number, err := strconv.ParseFloat(match[1], 64); err == nil {
			numbers = append(numbers, number)
		}
	}

	if len(numbers) == 0 {
		return nil, fmt.Errorf("no %s=NUMBER in %+v", key, o)
	}
	return numbers, nil
}

// Figures is like Numbers, but returns one +Inf in place of the error. That fails a test for equality or an upper
// bound. It would pass a lower bound, so use Numbers for one.
func (o Output) Figures(key string) []float64 {
	numbers, err := o.Numbers(key)
	if err != nil {
		return []float64{math.Inf(1)}
	}
	return numbers
}

// Decode runs gorun, which must succeed, and reads its standard output as JSON.
func Decode[T any](args ...string) (T, error) {
	var value T

	output := Run(nil, append([]string{Gorun()}, args...)...)
	if err := output.Err(); err != nil {
		return value, fmt.Errorf("gorun %s: %w", strings.Join(args, " "), err)
	}

	err := json.Unmarshal([]byte(output.Stdout), &value)
	return value, err
}

// Measure runs a workload, and returns its result.
func Measure(args ...string) (results.Result, error) {
	return Decode[results.Result](slices.Concat(args, []string{"--json"})...)
}
