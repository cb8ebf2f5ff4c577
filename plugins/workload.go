package plugins

import (
	"context"
	"time"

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

	cleanups []func() error
	counters map[string]func() uint64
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

// Case is one thing that a workload measures.
type Case struct {
	// Step does one step, and returns once the device has finished it. All of the call is timed.
	Step func(*Step) error
	// Align is optional. It runs untimed before each batch of steps, just after the ranks have met:
	// the place for a collective that lines them up more closely.
	Align func() error
	// Verify is optional. It checks the last step's answer, untimed; an error fails the run.
	Verify func(context.Context) error
}

// Names of phases that gorun interprets. Stragglers are found by the time spent computing, since a
// collective makes every rank's whole step equally long.
const (
	Compute       = "compute"
	Communication = "communication"
)

// Step is the step being timed.
type Step struct {
	index, count int
	mark         time.Time
	phases       map[string][]int64
}

// EndPhase adds the time since the step began, or since the last phase ended, to the named phase.
func (s *Step) EndPhase(name string) {
	now := time.Now()
	if s.phases[name] == nil {
		s.phases[name] = make([]int64, s.count)
	}
	s.phases[name][s.index] += int64(now.Sub(s.mark))
	s.mark = now
}
