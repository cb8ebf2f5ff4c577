package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

const (
	hydra = "mpiexec.hydra"

	// The output benchmark has each rank print one file.
	outputRanks     = 4
	lineBytes       = 100
	linesPerRank    = 250_000
	outputMegabytes = outputRanks * lineBytes * linesPerRank / 1_000_000

	startRounds = 101 // a start is short, and its target is within the noise of fewer
	quickRounds = 21
	slowRounds  = 5
)

// launcherSpeed measures the launcher, beside MPICH's hydra and torchrun where they are installed.
func launcherSpeed(device) {
	gorun := kit.Gorun()
	lines := writeLines()
	defer os.Remove(lines)

	if isInstalled(hydra) {
		besideHydra(gorun, lines)
	} else {
		showAbsent("hydra", "MPICH's "+hydra+" on PATH")
		withoutHydra(gorun, lines)
	}

	if isInstalled("torchrun") {
		besideTorchrun(gorun)
	} else {
		showAbsent("torchrun", "torchrun on PATH")
	}

	mebibytes := peakMemory(gorun)()
	show("peak RSS of gorun and its supervisor, 256 ranks", "%.1f MiB %s",
		mebibytes, target("under 50", mebibytes < 50))
}

func isInstalled(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func besideHydra(gorun, lines string) {
	for _, job := range []struct {
		ranks    int
		maxRatio float64
	}{{8, 1.3}, {64, 1}, {256, 1}} {
		ms := medians(startRounds, startAndReap(gorun, job.ranks), startAndReap(hydra, job.ranks))
		ratio := ms[0] / ms[1]
		show(fmt.Sprintf("start and reap %d ranks", job.ranks), "%.1f ms; hydra %.1f; %.2f× %s",
			ms[0], ms[1], ratio, target(fmt.Sprintf("at most %g×", job.maxRatio), ratio <= job.maxRatio))
	}

	ms := medians(quickRounds, crashToExit(gorun), crashToExit(hydra))
	show("a rank's crash to the job's exit", "%.1f ms; hydra %.1f %s",
		ms[0], ms[1], target("at most 2×", ms[0] <= 2*ms[1]))

	ms = medians(slowRounds, taggedOutput(gorun, "--tag-output", lines), taggedOutput(hydra, "-prepend-rank", lines))
	show("output with prefixes, lines of 100 bytes", "%.0f MB/s; hydra %.0f %s",
		outputRate(ms[0]), outputRate(ms[1]), target("at least 3×", ms[1] >= 3*ms[0]))
}

// withoutHydra prints gorun's own figures. They have no targets, since those are relative to hydra.
func withoutHydra(gorun, lines string) {
	for _, ranks := range []int{8, 64, 256} {
		ms := medians(startRounds, startAndReap(gorun, ranks))[0]
		show(fmt.Sprintf("start and reap %d ranks", ranks), "%.1f ms", ms)
	}
	show("a rank's crash to the job's exit", "%.1f ms", medians(quickRounds, crashToExit(gorun))[0])

	ms := medians(slowRounds, taggedOutput(gorun, "--tag-output", lines))[0]
	show("output with prefixes, lines of 100 bytes", "%.0f MB/s", outputRate(ms))
}

func besideTorchrun(gorun string) {
	torchrun := wallClock("torchrun", "--master-addr", "127.0.0.1", "--nproc-per-node", "8", "--no-python", "/bin/true")

	ms := medians(slowRounds, startAndReap(gorun, 8), torchrun)
	speedUp := ms[1] / ms[0]
	show("start and reap 8 ranks, beside torchrun", "%.1f ms; torchrun %.0f; %.0f× faster %s",
		ms[0], ms[1], speedUp, target("at least 80×", speedUp >= 80))
}

// wallClock measures a command in milliseconds. Its output is discarded.
func wallClock(argv ...string) measurement {
	return func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()

		began := time.Now()
		if err := exec.CommandContext(ctx, argv[0], argv[1:]...).Run(); err != nil {
			check(fmt.Errorf("%s: %w", strings.Join(argv, " "), err))
		}
		return time.Since(began).Seconds() * 1e3
	}
}

// startAndReap measures, in milliseconds, a job whose ranks exit at once.
func startAndReap(launcher string, ranks int) measurement {
	return wallClock(launcher, "-n", strconv.Itoa(ranks), "/bin/true")
}

// crashToExit measures the milliseconds from a rank's crash to the launcher's exit.
func crashToExit(launcher string) measurement {
	const script = `
		[ $PMI_RANK = 2 ] || exec sleep 20
		sleep 0.1
		echo crashed_at=$(date +%s.%N)
		kill -SEGV $$`

	return func() float64 {
		output := kit.Run(nil, launcher, "-n", "8", "sh", "-c", script)
		exitedAt := float64(time.Now().UnixNano()) / 1e9

		crashedAt := must(output.Numbers("crashed_at"))[0]
		return (exitedAt - crashedAt) * 1e3
	}
}

// writeLines writes the file for taggedOutput, and returns its path. The caller removes it.
func writeLines() string {
	line := strings.Repeat("x", lineBytes-1) + "\n"

	file := must(os.CreateTemp("", "gorun-bench-"))
	must(file.WriteString(strings.Repeat(line, linesPerRank)))
	check(file.Close())
	return file.Name()
}

// taggedOutput measures, in milliseconds, a job that prints a file, with the launcher's flag for prefixing each line.
func taggedOutput(launcher, prefixFlag, file string) measurement {
	return wallClock(launcher, "-n", strconv.Itoa(outputRanks), prefixFlag, "cat", file)
}

// outputRate turns taggedOutput's milliseconds into MB/s.
func outputRate(ms float64) float64 {
	return outputMegabytes * 1e3 / ms
}

// peakMemory measures the peak resident MiB of gorun and its supervisor together. The last rank reads them: its parent
// is the supervisor, whose parent is gorun.
func peakMemory(gorun string) measurement {
	const script = `
		sleep 1
		[ $RANK = 255 ] || exit 0
		gorun=$(cut -d' ' -f4 /proc/$PPID/stat)
		sed -En 's/^VmHWM:\s+/peak_kib=/p' /proc/$PPID/status /proc/$gorun/status`

	return func() float64 {
		peaks := figures(kit.Run(nil, gorun, "-n", "256", "sh", "-c", script), "peak_kib")
		return (peaks[0] + peaks[1]) / 1024
	}
}
