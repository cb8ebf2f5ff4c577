package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/measure/stats/inference"
	"github.com/gorun/gorun/tests/kit"
)

// build is a directory that holds gorun's bin and lib.
type build string

func thisBuild() build {
	return build(kit.Path(""))
}

func (b build) gorun() string {
	return filepath.Join(string(b), "bin", "gorun")
}

func (b build) optimized() interposer {
	return interposer{name: "optimized", library: filepath.Join(string(b), kit.OptimizedLibrary)}
}

func (b build) version() string {
	output := kit.Run(nil, b.gorun(), "--version")
	check(output.Err())
	return strings.TrimSpace(output.Stdout)
}

// copyTo copies the build into a new directory.
func (b build) copyTo(dir string) build {
	for _, part := range []string{"bin", "lib"} {
		check(os.CopyFS(filepath.Join(dir, part), os.DirFS(filepath.Join(string(b), part))))
	}
	return build(dir)
}

// sideBySide compares this build of gorun with another. Less is better for every figure.
type sideBySide struct {
	this   build
	other  build
	rounds int
}

func newSideBySide(dir string, rounds int) (*sideBySide, error) {
	if rounds < 2 {
		return nil, errors.New("-rounds: an interval needs at least 2")
	}

	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}

	// The dynamic loader skips a preload that is missing, which would make the other build's calls look free.
	other := build(dir)
	for _, path := range []string{other.gorun(), other.optimized().library} {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("-against: %w; name a directory with the bin and lib of `make build`", err)
		}
	}
	return &sideBySide{this: thisBuild(), other: other, rounds: rounds}, nil
}

func (s *sideBySide) benchmarks() map[string]func(device) {
	return map[string]func(device){"launcher": s.launcherOfCopies, "calls": s.calls}
}

// launcherOfCopies runs copies of both builds. How a file came into the page cache decides how many of its pages a
// fault maps: a freshly linked gorun starts sooner than a copy of it, and has a third more RSS.
func (s *sideBySide) launcherOfCopies(on device) {
	dir := must(os.MkdirTemp("", "gorun-bench-"))
	defer os.RemoveAll(dir)

	copies := sideBySide{
		this:   s.this.copyTo(filepath.Join(dir, "a")),
		other:  s.other.copyTo(filepath.Join(dir, "b")),
		rounds: s.rounds,
	}
	copies.launcher(on)
}

func (s *sideBySide) launcher(on device) {
	s.showBuilds()

	for _, ranks := range []int{1, 8, 64, 256} {
		s.compare(fmt.Sprintf("start and reap %d ranks", ranks), "ms", func(b build) measurement {
			return startAndReap(b.gorun(), ranks)
		})
	}

	s.compare("a workload of 2 ranks and 3 small steps", "ms", func(b build) measurement {
		return wallClock(b.gorun(), "-n", "2", "combined", "--device", string(on), "--interposer", "optimized",
			"--steps", "3", "--batch", "16", "--centroids", "16")
	})
	s.compare("a rank's crash to the job's exit", "ms", func(b build) measurement {
		return crashToExit(b.gorun())
	})

	lines := writeLines()
	defer os.Remove(lines)
	s.compare(fmt.Sprintf("%d MB of output with prefixes", outputMegabytes), "ms", func(b build) measurement {
		return taggedOutput(b.gorun(), "--tag-output", lines)
	})
	s.compare("peak RSS of gorun and its supervisor, 256 ranks", "MiB", func(b build) measurement {
		return peakMemory(b.gorun())
	})
}

// calls runs both builds' interposers under this build's test program and, on the CPU, its driver. Only the
// interposer differs.
func (s *sideBySide) calls(on device) {
	s.showBuilds()

	for _, call := range []timedCall{launchUnderCap, launchUnderComputeLimit, allocateAndFree} {
		s.compare(call.name, call.unit, func(b build) measurement {
			return call.under(b.optimized(), on)
		})

		const referenceRounds = 3
		show("  for scale, with no interposer", "%.4g %s", medians(referenceRounds, call.under(none, on))[0], call.unit)
	}
}

func (s *sideBySide) showBuilds() {
	show("this build", "%s", s.this.version())
	show("the other", "%s", s.other.version())
	show("each line", "medians of %d rounds; this ÷ the other (95%% interval)", s.rounds)
}

// compare measures one figure for both builds, and prints their ratio.
func (s *sideBySide) compare(name, unit string, measure func(build) measurement) {
	ours, theirs := measure(s.this), measure(s.other)
	interleave(1, ours, theirs) // fills the page cache

	samples := interleave(s.rounds, ours, theirs)
	ratio, interval := pairedRatio(samples[0], samples[1])
	show(name, "%.4g %s; the other %.4g; %.3f× (%.3f to %.3f), %s",
		stats.Median(samples[0]), unit, stats.Median(samples[1]), ratio, interval[0], interval[1], verdict(interval))
}

// pairedRatio returns the geometric mean of the rounds' ratios, and its 95% interval.
func pairedRatio(ours, theirs []float64) (float64, [2]float64) {
	return inference.EstimateMean(logRatiosOf(ours, theirs)).Ratio()
}

func logRatiosOf(ours, theirs []float64) []float64 {
	logRatios := make([]float64, len(ours))
	for round := range ours {
		logRatios[round] = math.Log(ours[round] / theirs[round])
	}
	return logRatios
}

func verdict(interval [2]float64) string {
	switch {
	case interval[0] > 1:
		return "WORSE"
	case interval[1] < 1:
		return "better"
	default:
		return "no difference seen"
	}
}
