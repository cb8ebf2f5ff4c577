package trial

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
)

// Trial is one run of a variant, in fresh processes.
type Trial struct {
	*Variant

	// WorkDir is given to a program as GORUN_TRIAL_DIR. The experiment sets it.
	WorkDir string

	// Run drives a workload's ranks. It is nil until they have started on this node.
	Run *job.Run

	// Err is the trial's first failure, on any node.
	Err error
	// Values holds what a round measured: for each case, the mean step of each turn in
	// milliseconds. A program has one value, under [ProgramCase]. It is nil after a failure.
	Values map[string][]float64
	// Driver is the kind of CUDA driver that the ranks were seen to load on any node, or
	// [results.NoDevice]. It is empty if the trial failed before that was known.
	Driver string
	// Result is complete once the trial has ended.
	Result results.Result

	output io.Writer

	// [Nodes.enlist] sets these.
	ctx        context.Context // also ends when the trial fails on another node
	placement  job.Placement
	failureKey string
}

// New returns a trial whose ranks will print to output. For a program, output must be a regular
// file that is open for reading and appending.
func New(variant *Variant, output io.Writer) *Trial {
	t := &Trial{
		Variant: variant,
		Values:  map[string][]float64{},
		Result:  variant.Header,
		output:  output,
	}
	t.Result.Started = time.Now().UTC().Truncate(time.Millisecond)
	t.Result.Warnings = slices.Clone(t.Result.Warnings)
	t.Fail(variant.broken)

	return t
}

// Fail records err, unless it is nil or the trial has failed already. A trial that has failed is not started.
func (t *Trial) Fail(err error) {
	if err == nil || t.Err != nil {
		return
	}

	t.Err = err
	t.Values = nil
}

// Failure returns the text of Err without secrets, or "" if the trial has not failed.
func (t *Trial) Failure() string {
	if t.Err == nil {
		return ""
	}

	return secret.Redact("", t.Err.Error())
}

func (t *Trial) warn(warnings ...string) {
	results.Warn(&t.Result.Warnings, warnings...)
}

func milliseconds(d time.Duration) float64 {
	return float64(d) / float64(time.Millisecond)
}
