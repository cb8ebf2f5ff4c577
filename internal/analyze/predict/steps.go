package predict

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/units"
)

// Unless the user gives a number, a phase has at least minSteps and lasts minPhaseTime, up to maxSteps.
const (
	minSteps     = 5
	maxSteps     = 200
	minPhaseTime = time.Second

	// warmUpSteps covers compiling, the optimizer's state, and DDP's rebuilding of its buckets in the second step.
	warmUpSteps = 2
	// traceSteps includes the last, which `gorun trace` leaves out.
	traceSteps = 4

	// barrierBytes is the size of the all-reduce that stands for a barrier.
	barrierBytes = 4
)

// stepFinder divides one run into phases.
type stepFinder struct {
	// phase is the one whose prices are in force, or nil once the rank has been told to stop.
	phase   *phase
	windows []window

	stepCalls int // of an optimizer's step(), in each step
	stepsSeen int
	began     time.Time // of the last window
	nextCheck time.Time // for repeating calls
}

// window is a phase's steps within a run.
type window struct {
	phase *phase
	// bounds holds indices of marks: the start of the first step, and the end of each.
	bounds []int
}

// beginCycle forgets the steps of this run so far, which have turned out to be only parts of one, or a set-up.
func (s *session) beginCycle(stepCalls int) {
	if s.isWorkload {
		return
	}

	if len(s.phases[0].stepsMS) == 0 {
		s.phases = s.phases[:1]
		s.perStep = nil
	}

	// Finding the cycle took the steps of warm-up.
	s.finder = stepFinder{phase: s.nextPhase(), stepCalls: stepCalls, stepsSeen: warmUpSteps - 1}
}

// endStep is called at the end of a step, whose mark is the latest. It returns what the rank is to do.
func (s *session) endStep() string {
	f := &s.finder
	latest := len(s.marks) - 1
	f.stepsSeen++

	switch {
	case s.isWorkload: // its steps are the harness's, whatever optimizer it has
		return "continue"
	case s.stepCalls != 0 && f.stepCalls != s.stepCalls: // an earlier run went on to find another cycle
		return "continue"
	case f.phase == nil || latest < 0:
		return "stop"
	case f.stepsSeen < warmUpSteps:
		return "continue"
	case f.stepsSeen == warmUpSteps:
		return f.open(latest)
	}

	current := &f.windows[len(f.windows)-1]
	current.bounds = append(current.bounds, latest)

	if !s.isEnough(len(current.bounds)-1, time.Since(f.began)) {
		return "continue"
	}

	if s.perStep == nil {
		s.planPhases(len(current.bounds)-1, s.callsIn(*current))
	}

	isFirst := f.phase == s.phases[0]

	f.phase = s.phaseAfter(f.phase)
	if f.phase == nil {
		return "stop"
	}

	if isFirst && !f.phase.isTrace {
		s.say("the steps from here on have free communication, to find how much is exposed; their logs predict nothing")
	}

	return f.open(latest)
}

// open begins the current phase's window at a mark.
func (f *stepFinder) open(start int) string {
	f.windows = append(f.windows, window{f.phase, []int{start}})
	f.began = time.Now()

	if f.phase.isTrace {
		return "trace"
	}

	return "reprice"
}

func (s *session) isEnough(steps int, elapsed time.Duration) bool {
	switch {
	case s.finder.phase.isTrace:
		return steps >= traceSteps
	case s.stepsAsked != 0:
		return steps >= s.stepsAsked
	default:
		return steps >= maxSteps || (steps >= minSteps && elapsed >= minPhaseTime)
	}
}

func (s *session) callsIn(w window) []call {
	return s.calls[s.marks[w.bounds[0]].calls:s.marks[w.bounds[len(w.bounds)-1]].calls]
}

// watchRepeats is called before each collective of a program that has no optimizer. It returns what the rank is to do.
func (s *session) watchRepeats() string {
	const (
		checkInterval = 250 * time.Millisecond
		// A model's layers repeat too, and so may its set-up, but not for this long.
		minRepeatTime = 3 * time.Second
	)

	f := &s.finder
	if time.Now().Before(f.nextCheck) {
		return "mark"
	}

	f.nextCheck = time.Now().Add(checkInterval)

	r := findRepeats(s.calls)
	if r.count < warmUpSteps+cmp.Or(s.stepsAsked, minSteps)+1 || 2*r.count*r.period < len(s.calls) {
		return "mark"
	}

	if time.Duration(s.calls[len(s.calls)-1].hostNS-s.calls[r.start].hostNS) < minRepeatTime {
		return "mark"
	}

	return "stop"
}

// repeats is a sequence of calls that comes several times in a row.
type repeats struct {
	start, period, count int
}

// findRepeats returns the longest repetition that ends at or near the last call, or zero if there is none.
func findRepeats(calls []call) repeats {
	const maxTrailing = 8 // such as a final barrier

	var longest repeats

	for end := len(calls); end > 0 && end >= len(calls)-maxTrailing; end-- {
		if r := repeatsAtEnd(calls[:end]); r.count*r.period > longest.count*longest.period {
			longest = r
		}
	}

	// While a job sets up, it hands out weights, and lets ranks take turns between barriers.
	isWork := func(c call) bool { return c.op != fit.Broadcast && c.op != fit.Scatter && c.bytes > barrierBytes }
	if !slices.ContainsFunc(calls[longest.start:longest.start+longest.period], isWork) {
		return repeats{}
	}

	return longest
}

// repeatsAtEnd runs Knuth, Morris and Pratt's failure function backwards, which gives each suffix's period.
func repeatsAtEnd(calls []call) repeats {
	const minCount = 3

	fromEnd := func(i int) collective { return calls[len(calls)-1-i].collective }
	border := make([]int, len(calls))

	var longest repeats

	for i := 1; i < len(calls); i++ {
		matched := border[i-1]
		for matched > 0 && fromEnd(i) != fromEnd(matched) {
			matched = border[matched-1]
		}

		if fromEnd(i) == fromEnd(matched) {
			matched++
		}

		border[i] = matched

		period := i + 1 - matched
		if count := (i + 1) / period; count >= minCount {
			longest = repeats{start: len(calls) - count*period, period: period, count: count}
		}
	}

	return longest
}

// repeatWindow returns the steps of a program that has no optimizer. Each of its calls has a mark just before it.
func (s *session) repeatWindow() window {
	r := findRepeats(s.calls)
	w := window{phase: s.finder.phase}

	for i, m := range s.marks {
		offset := m.calls - r.start
		isBound := m.label == "call" && r.count > 0 && offset >= 0 && offset%r.period == 0

		if isBound && offset/r.period < r.count {
			w.bounds = append(w.bounds, i)
		}
	}

	if len(w.bounds) > warmUpSteps+1 {
		w.bounds = w.bounds[warmUpSteps:]
	}

	s.foundBy = "a repeating sequence of " + units.Count(r.period, "collective")

	return w
}

// collectSteps records the phases of a run that has ended. It fails unless the run measured at least one.
func (s *session) collectSteps() error {
	wanted := s.nextPhase()
	windows := s.finder.windows

	s.foundBy = "the optimizer"
	if s.finder.stepCalls > 1 {
		s.foundBy = fmt.Sprintf("a cycle of %d optimizer calls", s.finder.stepCalls)
	}

	if !s.hasOptimizer {
		if len(s.pipelineRanks) > 0 {
			return refusal("its pipeline has no optimizer, whose step() would show gorun where a step ends")
		}

		if s.wantsTrace {
			s.wantsTrace = false
			s.warn("no trace was written: that needs a PyTorch script with an optimizer")
		}

		windows = []window{s.repeatWindow()}
	}

	for _, w := range windows {
		// A mark has no time if the program ended abruptly before the GPU reached it.
		w.bounds = slices.DeleteFunc(w.bounds, func(mark int) bool { return mark >= s.timedMarks })

		if len(w.bounds) > 1 {
			s.collectWindow(w)
		}
	}

	switch {
	case len(wanted.stepsMS) > 0:
		s.stepCalls = s.finder.stepCalls

		return nil
	case s.hasOptimizer && s.finder.stepsSeen == 0:
		return refusal("it ended before its calls of an optimizer's step() repeated, and gorun needs %d or more steps",
			warmUpSteps+1)
	case s.hasOptimizer:
		return refusal("it ended after %s, and gorun needs %d or more",
			units.Count(s.finder.stepsSeen, "step"), warmUpSteps+1)
	default:
		return refusal("no steps were found in %s; a step is a call of a PyTorch optimizer's step(), "+
			"or else a sequence of NCCL calls that repeats", units.Count(len(s.calls), "collective"))
	}
}

func (s *session) collectWindow(w window) {
	var stepsMS []float64

	for i, end := range w.bounds[1:] {
		stepsMS = append(stepsMS, float64(s.marks[end].ns-s.marks[w.bounds[i]].ns)/1e6)
	}

	if w.phase == s.phases[0] {
		typical := slices.Index(stepsMS, slices.Sorted(slices.Values(stepsMS))[len(stepsMS)/2])
		s.actions = readActions(s.marks[w.bounds[typical] : w.bounds[typical+1]+1])
	}

	if !w.phase.isTrace && len(stepsMS) < cmp.Or(s.stepsAsked, minSteps) {
		if w.phase != s.finder.firstPhase() {
			return // another run will give it more
		}

		s.warn(fmt.Sprintf("the program ended early, so a figure rests on only %s", units.Count(len(stepsMS), "step")))
	}

	s.record(w.phase, stepsMS, len(stepsMS), s.callsIn(w))
}

// firstPhase returns the phase that the run began in.
func (f *stepFinder) firstPhase() *phase {
	if len(f.windows) == 0 {
		return f.phase
	}

	return f.windows[0].phase
}
