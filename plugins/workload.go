package plugins

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/rendezvous"
)

// Workload is something to measure.
type Workload struct {
	Name string
	// Summary is one line for `gorun list`.
	Summary string
	// Params become the workload's flags.
	Params []Param
	// Cases names what can be measured, in running order. If it is empty, the one case is called Name.
	Cases []string
	// Plan is optional. It runs before any rank starts. An error is reported as a usage error.
	Plan func(Job) (Plan, error)
	// Setup prepares one rank, and returns its cases by name. They must include all of the job's.
	Setup func(context.Context, *Rank) (map[string]Case, error)
}

// Job is what the user asked for.
type Job struct {
	Params    Params
	Cases     []string // those that will be run
	OnCPU     bool     // the device is gorun's CPU driver
	WorldSize int      // the number of ranks, over all nodes
	Nodes     int
}

// Plan is how a workload would run a job. The zero value runs the job as it is.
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

	Rank          int // from 0 to WorldSize-1
	LocalRank     int // among the ranks on this node
	LocalSize     int // the number of ranks on this node
	DeviceOrdinal int // the CUDA device that this rank should use

	// ScratchDir is private to the job on this node, and is removed at its end.
	ScratchDir string
	// Store is a key-value store that all ranks share, with barriers and gathers. Do not use it inside a step.
	Store *rendezvous.Client

	cleanups   []func() error
	counters   map[string]func() uint64
	peakMemory func() int64
	profiler   Profiler
}

// Defer adds a clean-up. Clean-ups run in reverse order at teardown, even if Setup failed.
func (r *Rank) Defer(cleanup func() error) {
	r.cleanups = append(r.cleanups, cleanup)
}

// Counter registers a running total. Results give how much it grew over the measured steps.
func (r *Rank) Counter(name string, total func() uint64) {
	if r.counters == nil {
		r.counters = map[string]func() uint64{}
	}

	r.counters[name] = total
}

// TrackMemory adds each phase's peak device memory to the results. The function must be quick, and return
// the most bytes that the rank has had allocated since its last call. device.Open calls TrackMemory for you.
func (r *Rank) TrackMemory(peak func() int64) {
	r.peakMemory = peak
}

// ProfileWith sets the profiler that serves --trace. device.Open calls it for you.
func (r *Rank) ProfileWith(profiler Profiler) {
	r.profiler = profiler
}

// Case is one thing that a workload measures.
type Case struct {
	// Step does one step, and returns once the device has finished it. All of the call is timed.
	Step func(*Step) error
	// Align is optional. It runs untimed before each batch of steps, just after the ranks' barrier.
	// Use it for a collective that synchronises them more closely.
	Align func() error
	// Verify is optional. It checks the last step's result, untimed. An error fails the run.
	Verify func(context.Context) error
	// Work is optional. With it, results give the share of the GPU's peak that the step reaches.
	Work Work
}

// Work is the arithmetic of one rank's step.
type Work struct {
	// FLOPs counts the operations that the model needs.
	FLOPs float64
	// RecomputedFLOPs counts those that are repeated on top of that, as in activation checkpointing.
	RecomputedFLOPs float64
	// Precision is fp64, fp32, tf32, fp16, bf16 or fp8. Empty is fp32.
	Precision string
}

// WrongValues is an error for Verify that also tells results how many values were wrong.
type WrongValues struct {
	Count int64
	First string // describes one of them
}

func (w *WrongValues) Error() string {
	return fmt.Sprintf("%s (%d wrong in all)", w.First, w.Count)
}
