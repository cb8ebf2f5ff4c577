package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/tests/kit"
)

// shareTolerance is how many percentage points a share may be from its limit.
const shareTolerance = 3

// kernelLoad is a job that does nothing but run kernels of one length.
type kernelLoad struct {
	launchKind   string // "stream", "graph", or "green" for a green context's stream
	microseconds int
}

var shareLoads = []kernelLoad{{"stream", 9}, {"stream", 200}, {"stream", 20000}, {"graph", 200}, {"green", 300}}

func (k kernelLoad) scenario(seconds float64) []string {
	return []string{"share", k.launchKind, strconv.Itoa(k.microseconds), fmt.Sprint(seconds)}
}

// unlimitedRate returns the kernels a second that run with no interposer.
func (k kernelLoad) unlimitedRate(on device) float64 {
	return figure(none.run(on, nil, k.scenario(0.7)...), "rate")
}

// achievedShare returns a limited job's throughput as a percentage of an unlimited one's. The CPU driver's kernels
// sleep, for a time that varies with the machine's load, so there it is the share of the time in which they ran.
func achievedShare(on device, output kit.Output, unlimitedRate float64) float64 {
	if on == cpu {
		return figure(output, "share")
	}
	return 100 * figure(output, "rate") / unlimitedRate
}

func isNear(share, limit float64) bool {
	return math.Abs(share-limit) <= shareTolerance
}

func computeLimit(percent float64) string {
	return fmt.Sprint("CUDA_DEVICE_SM_LIMIT=", percent)
}

// computeShares measures one job's throughput under compute limits.
func computeShares(on device) {
	hami, hasHAMi := realHAMi()
	if !hasHAMi {
		showAbsent("HAMi", "its library in HAMI_LIB")
	}

	for _, load := range shareLoads {
		rate := load.unlimitedRate(on)
		showShares(on, thisBuild().optimized(), load, rate, 1.5)

		// HAMi's limiter needs a GPU's utilisation, and is slow to settle on a stream of launches.
		if hasHAMi && on == cuda && load.microseconds == 200 {
			seconds := 1.5
			if load.launchKind == "stream" {
				seconds = 5
			}
			showShares(on, hami, load, rate, seconds)
		}
	}
}

func showShares(on device, under interposer, load kernelLoad, unlimitedRate, seconds float64) {
	var shares []float64
	met := true
	for _, limit := range []float64{25, 50, 75} {
		output := under.run(on, []string{computeLimit(limit)}, load.scenario(seconds)...)
		share := achievedShare(on, output, unlimitedRate)

		shares = append(shares, share)
		met = met && isNear(share, limit)
	}

	name := fmt.Sprintf("%s at 25, 50, 75: %s, kernels of %.0f µs", under.name, load.launchKind, 1e6/unlimitedRate)
	show(name, "%.1f %s", shares, target("within 3 points", met))
}

var tenantLoad = kernelLoad{"stream", 300}

// tenantShares measures two jobs with compute limits on one device.
func tenantShares(on device) {
	rate := tenantLoad.unlimitedRate(on)

	for _, limits := range [][2]float64{{20, 40}, {30, 70}} {
		outputs := runTwoJobs(on, limits)
		first, second := achievedShare(on, outputs[0], rate), achievedShare(on, outputs[1], rate)

		verdict := target("each within 3 points", isNear(first, limits[0]) && isNear(second, limits[1]))
		show(fmt.Sprintf("two jobs limited to %g and %g", limits[0], limits[1]), "%.1f and %.1f %s",
			first, second, verdict)
	}
}

// runTwoJobs has both jobs start measuring at the same moment, once each has had time to open the device.
func runTwoJobs(on device, limits [2]float64) [2]kit.Output {
	const startDelaySeconds, seconds = 2, 3

	dir := tempDir()
	defer os.RemoveAll(dir)

	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	scenario := append(tenantLoad.scenario(seconds), fmt.Sprint(now.Sec+startDelaySeconds))

	var outputs [2]kit.Output
	var jobs sync.WaitGroup
	for i, limit := range limits {
		env := []string{computeLimit(limit), "GORUN_CPU_DEVICE_DIR=" + dir, "GORUN_GPU_CLOCK_DIR=" + dir}
		jobs.Go(func() { outputs[i] = thisBuild().optimized().run(on, env, scenario...) })
	}
	jobs.Wait()
	return outputs
}
