package trace

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// simulated plays a host and a GPU with one stream, and writes what gorun's recorder would. Times are microseconds.
type simulated struct {
	rank, device int
	header       string
	// The parts of a launch call, and CUPTI's clock less ours.
	interposer, driver, skew float64
	// A launch blocks while this many kernels are queued.
	queueDepth int

	host, gpu float64
	ends      []float64
	steps     int
	events    []string
}

func newSimulated(rank int) *simulated {
	return &simulated{rank: rank, header: `{"device": "cuda", "dropped_events": 0}`, interposer: 0.1, driver: 3, queueDepth: 64, host: 1e6}
}

func (s *simulated) emit(category, name string, start, end float64, args string) {
	s.events = append(s.events, fmt.Sprintf(`{"ph": "X", "cat": %q, "name": %q, "pid": 1, "tid": 1, "ts": %.3f, "dur": %.3f, "args": {%s}}`,
		category, name, start, end-start, args))
}

func (s *simulated) call(ownName, driverName string, blockedUntil float64) (correlation string) {
	began := s.host
	correlation = fmt.Sprint(`"correlation": `, len(s.events))
	s.host = max(began+s.interposer+s.driver, blockedUntil)
	s.emit("cpu_op", "gorun::"+ownName, began, s.host, "")
	s.emit("cuda_driver", driverName, began+s.interposer+s.skew, s.host+s.skew, correlation)
	s.host += 0.1
	return correlation
}

func (s *simulated) enqueue(call, category, name string, duration float64) {
	const latency, gap = 5, 0.5
	blockedUntil := 0.0
	if len(s.ends) >= s.queueDepth {
		blockedUntil = s.ends[len(s.ends)-s.queueDepth]
	}
	correlation := s.call(call, strings.Replace(call, "ncclAllReduce", "cuLaunchKernelEx", 1), blockedUntil)
	start := max(s.gpu+gap, s.host+latency)
	s.gpu = start + duration
	s.ends = append(s.ends, s.gpu)
	s.emit(category, name, start, s.gpu, fmt.Sprintf(`%s, "stream": 7, "device": %d, "bytes": 1000000`, correlation, s.device))
}

func (s *simulated) launch(count int, duration float64) {
	for range count {
		s.enqueue("cuLaunchKernel", "kernel", "work", duration)
	}
}

func (s *simulated) allReduce(duration float64) {
	s.enqueue("ncclAllReduce", "kernel", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", duration)
}

func (s *simulated) run(steps int, body func()) *simulated {
	for range steps {
		began := s.host
		body()
		s.call("cuStreamSynchronize", "cuStreamSynchronize", s.gpu)
		s.emit("user_annotation", fmt.Sprint("ProfilerStep#", s.steps), began, s.host, "")
		s.steps++
	}
	return s
}

// capped keeps the earliest events, and every step's mark.
func (s *simulated) capped(most int) *simulated {
	kept := s.events[:most:most]
	for _, event := range s.events[most:] {
		if strings.Contains(event, "ProfilerStep") {
			kept = append(kept, event)
		}
	}
	s.header, s.events = fmt.Sprintf(`{"device": "cuda", "dropped_events": %d}`, len(s.events)-len(kept)), kept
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
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("rank-%d.json", s.rank)), []byte(s.String()), 0o644); err != nil {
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

// synchronous simulates four ranks whose steps end in an all-reduce, which each leaves when the last has come.
func synchronous(seed uint64, prepare func(*simulated), work func(*simulated, *rand.Rand)) (ranks []*simulated) {
	for rank := range 4 {
		ranks = append(ranks, newSimulated(rank))
		prepare(ranks[rank])
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for step := range 3 {
		began, last := ranks[0].host, 0.0
		for _, s := range ranks {
			s.host = began
			work(s, random)
			last = max(last, s.gpu)
		}
		for _, s := range ranks {
			s.allReduce(last - s.gpu + 100)
			s.call("cuStreamSynchronize", "cuStreamSynchronize", s.gpu)
			s.emit("user_annotation", fmt.Sprint("ProfilerStep#", step), began, s.host, "")
		}
	}
	return ranks
}
