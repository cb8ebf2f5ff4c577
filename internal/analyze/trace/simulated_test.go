package trace

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// simulated plays a host and a GPU with one stream, and writes what gorun's recorder would. Times are microseconds.
type simulated struct {
	rank   int
	device int
	header string // the "gorun" object, or "" for a trace by PyTorch

	// A launch call spends these in an interposer and in the driver.
	interposerUS float64
	driverUS     float64
	// clockSkewUS is CUPTI's clock less gorun's.
	clockSkewUS float64
	// A launch blocks while this many kernels are queued.
	queueDepth int

	hostNow      float64
	gpuBusyUntil float64
	kernelEnds   []float64
	steps        int
	events       []string
}

func newSimulated(rank int) *simulated {
	return &simulated{
		rank:         rank,
		header:       `{"device": "cuda", "dropped_events": 0}`,
		interposerUS: 0.1,
		driverUS:     3,
		queueDepth:   64,
		hostNow:      1e6,
	}
}

func (s *simulated) emit(category, name string, start, end float64, args string) {
	const format = `{"ph": "X", "cat": %q, "name": %q, "pid": 1, "tid": 1, "ts": %.3f, "dur": %.3f, "args": {%s}}`

	s.events = append(s.events, fmt.Sprintf(format, category, name, start, end-start, args))
}

// call records gorun's span and the driver's inside it. It returns the argument that joins a kernel to the call.
func (s *simulated) call(gorunName, driverName string, blockedUntil float64) (correlation string) {
	const betweenCallsUS = 0.1

	began := s.hostNow
	ended := max(began+s.interposerUS+s.driverUS, blockedUntil)
	correlation = fmt.Sprint(`"correlation": `, len(s.events))

	s.emit("cpu_op", "gorun::"+gorunName, began, ended, "")
	s.emit("cuda_driver", driverName, began+s.interposerUS+s.clockSkewUS, ended+s.clockSkewUS, correlation)
	s.hostNow = ended + betweenCallsUS

	return correlation
}

// enqueue makes a call that puts an event on the stream.
func (s *simulated) enqueue(call, category, name string, duration float64) {
	const latencyUS, gapUS = 5, 0.5

	blockedUntil := 0.0
	if len(s.kernelEnds) >= s.queueDepth {
		blockedUntil = s.kernelEnds[len(s.kernelEnds)-s.queueDepth]
	}

	correlation := s.call(call, strings.Replace(call, "ncclAllReduce", "cuLaunchKernelEx", 1), blockedUntil)
	args := fmt.Sprintf(`%s, "stream": 7, "device": %d, "bytes": 1000000`, correlation, s.device)

	start := max(s.gpuBusyUntil+gapUS, s.hostNow+latencyUS)
	s.gpuBusyUntil = start + duration
	s.kernelEnds = append(s.kernelEnds, s.gpuBusyUntil)
	s.emit(category, name, start, s.gpuBusyUntil, args)
}

func (s *simulated) launch(count int, duration float64) {
	for range count {
		s.enqueue("cuLaunchKernel", "kernel", "work", duration)
	}
}

func (s *simulated) allReduce(duration float64) {
	s.enqueue("ncclAllReduce", "kernel", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", duration)
}

// endStep waits for the GPU, and marks the step.
func (s *simulated) endStep(began float64) {
	s.call("cuStreamSynchronize", "cuStreamSynchronize", s.gpuBusyUntil)
	s.emit("user_annotation", fmt.Sprint("ProfilerStep#", s.steps), began, s.hostNow, "")
	s.steps++
}

func (s *simulated) run(steps int, body func(*simulated)) *simulated {
	for range steps {
		began := s.hostNow

		body(s)
		s.endStep(began)
	}

	return s
}

// launchStorm simulates steps that do nothing but launch.
func launchStorm(steps, launches int, kernelUS, interposerUS float64) *simulated {
	s := newSimulated(0)
	s.interposerUS = interposerUS

	return s.run(steps, func(s *simulated) { s.launch(launches, kernelUS) })
}

func isStepMark(event string) bool {
	return strings.Contains(event, "ProfilerStep")
}

// capped keeps the earliest events, and every step's mark, as a recorder that reaches its cap does.
func (s *simulated) capped(limit int) *simulated {
	kept := slices.Clone(s.events[:limit])

	for _, event := range s.events[limit:] {
		if isStepMark(event) {
			kept = append(kept, event)
		}
	}

	s.header = fmt.Sprintf(`{"device": "cuda", "dropped_events": %d}`, len(s.events)-len(kept))
	s.events = kept

	return s
}

func (s *simulated) String() string {
	return fmt.Sprintf(`{"distributedInfo": {"rank": %d, "world_size": 4}, "gorun": %s, "traceEvents": [%s]}`,
		s.rank, cmp.Or(s.header, "null"), strings.Join(s.events, ",\n"))
}

func save(t *testing.T, ranks ...*simulated) (dir string) {
	t.Helper()

	dir = t.TempDir()

	for _, s := range ranks {
		path := filepath.Join(dir, fmt.Sprintf("rank-%d.json", s.rank))
		if err := os.WriteFile(path, []byte(s.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	return dir
}

func summarise(t *testing.T, ranks ...*simulated) *Summary {
	t.Helper()

	s, err := Summarise([]string{save(t, ranks...)}, Options{Top: 5, Timeline: true})
	if err != nil {
		t.Fatal(err)
	}

	return s
}

// synchronousJob simulates four ranks whose steps end in an all-reduce, which each leaves when the last has come.
func synchronousJob(seed uint64, work func(*simulated, *rand.Rand)) []*simulated {
	const steps, allReduceUS = 3, 100

	ranks := []*simulated{newSimulated(0), newSimulated(1), newSimulated(2), newSimulated(3)}
	random := rand.New(rand.NewPCG(seed, 0))

	for range steps {
		began := ranks[0].hostNow
		lastArrival := 0.0

		for _, s := range ranks {
			s.hostNow = began
			work(s, random)
			lastArrival = max(lastArrival, s.gpuBusyUntil)
		}

		for _, s := range ranks {
			s.allReduce(lastArrival - s.gpuBusyUntil + allReduceUS)
			s.endStep(began)
		}
	}

	return ranks
}
