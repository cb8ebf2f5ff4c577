package plugins

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/rendezvous"
)

// Workload is something to measure.
type Workload struct {
	Name    string
	Summary string
	Params  []Param
	// Cases names what can be measured, in the order of running. If empty, the one case is called Name.
	Cases []string
	// Plan is optional. It runs before any rank starts; its error is the user's to mend.
	Plan func(Job) (Plan, error)
	// Setup prepares one rank, and returns at least the job's cases, by name.
	Setup func(context.Context, *Rank) (map[string]Case, error)
}

// Job is what the user asked for.
type Job struct {
	Params    Params
	Cases     []string // those that will be run
	OnCPU     bool     // the device is gorun's CPU driver
	WorldSize int
	Nodes     int
}

// Plan is what a workload makes of a job.
type Plan struct {
	// Params holds values that replace the job's, for defaults that depend on other things.
	Params Params
	// Skipped gives, for each case that has nothing to measure, the reason.
	Skipped map[string]string
	// DeviceBytes is what one rank will allocate, so that a job that cannot fit is refused at once.
	DeviceBytes int64
	// Cases, if not empty, replaces the job's cases: with one for each of a range of sizes, say.
	Cases []string
	// Steps, if not zero, is how many to measure when the user gives neither --steps nor --duration.
	Steps int
}

// Rank is one process's place in the job.
type Rank struct {
	Job
	Rank          int
	LocalRank     int
	LocalSize     int
	DeviceOrdinal int
	// ScratchDir is private to the job on this node, and is removed at its end.
	ScratchDir string
	// Store reaches the other ranks. Do not use it inside a step.
	Store *rendezvous.Client

	cleanups   []func() error
	counters   map[string]func() uint64
	peakMemory func() int64
	profiler   Profiler
}

// Defer adds a clean-up. They run in reverse order at teardown, after a failed Setup too.
func (r *Rank) Defer(cleanup func() error) { r.cleanups = append(r.cleanups, cleanup) }

// Counter names a running total. Results give how much it grew over the measured steps.
func (r *Rank) Counter(name string, total func() uint64) {
	if r.counters == nil {
		r.counters = map[string]func() uint64{}
	}
	r.counters[name] = total
}

// TrackMemory has results give each phase's peak of device memory. The function returns the most
// bytes that the rank has held since its last call, and must be quick. Package device sets it.
func (r *Rank) TrackMemory(peak func() int64) { r.peakMemory = peak }

// ProfileWith makes the rank traceable. Package device sets it.
func (r *Rank) ProfileWith(profiler Profiler) { r.profiler = profiler }

// Case is one thing that a workload measures.
type Case struct {
	// Step does one step, and returns once the device has finished it. All of the call is timed.
	Step func(*Step) error
	// Align is optional. It runs untimed before each batch of steps, just after the ranks have met:
	// the place for a collective that lines them up more closely.
	Align func() error
	// Verify is optional. It checks the last step's answer, untimed; an error fails the run.
	Verify func(context.Context) error
	// Work is optional. With it, results give the share of the GPU's peak that the step reaches.
	Work Work
}

// Work is the arithmetic of one rank's step.
type Work struct {
	FLOPs float64 // what the model needs
	// RecomputedFLOPs is what is done again besides, as in activation checkpointing.
	RecomputedFLOPs float64
	// Precision is fp64, fp32, tf32, fp16, bf16 or fp8. Empty is fp32.
	Precision string
}

// WrongValues is an error for Verify that also tells results how many values were wrong.
type WrongValues struct {
	Count int64
	First string // describes one of them
}

func (w *WrongValues) Error() string { return fmt.Sprintf("%s (%d wrong in all)", w.First, w.Count) }
