package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/tests/kit"
)

const tenantKernel = "300" // µs

// under runs a scenario as a job of its own, under "none", "optimized" or "hami".
func under(interposer, device string, env []string, scenario ...string) kit.Output {
	dir := must(os.MkdirTemp("", "gorun-bench-"))
	defer os.RemoveAll(dir)
	env = slices.Concat(driverEnv(device), env)
	if interposer != "none" {
		env = append(env, kit.UnderOptimized(dir)...)
	}
	if hami := os.Getenv("HAMI_LIB"); interposer == "hami" {
		env = append(env, "LD_PRELOAD="+hami, "CUDA_REDIRECT="+hami, "GPU_CORE_UTILIZATION_POLICY=force")
	}
	return kit.Scenario(env, scenario...)
}

func interposers() []string {
	if os.Getenv("HAMI_LIB") == "" {
		return []string{"none", "optimized"}
	}
	return []string{"none", "optimized", "hami"}
}

// medians runs the interposers in turn, and returns each one's median figure.
func medians(device string, env []string, key string, scenario ...string) map[string]float64 {
	var runs []func() float64
	names := interposers()
	for _, interposer := range names {
		runs = append(runs, func() float64 { return figures(under(interposer, device, env, scenario...), key)[0] })
	}
	middle := map[string]float64{}
	for i, median := range race(map[string]int{"cpu": 9, "cuda": 3}[device], runs...) {
		middle[names[i]] = median
	}
	return middle
}

// interposerCalls measures what `optimized` adds to single calls.
func interposerCalls(device string) {
	capped := []string{"CUDA_DEVICE_MEMORY_LIMIT=4g"}
	for _, limit := range []struct {
		name string
		env  []string
	}{{"a memory cap only", capped}, {"a compute limit not reached", append(capped, "CUDA_DEVICE_SM_LIMIT=90")}} {
		ns := medians(device, limit.env, "ns", "time_launch")
		added, verdict := ns["optimized"]-ns["none"], ""
		if device == "cpu" && len(limit.env) == 2 {
			verdict = against("under 50", added < 50)
		}
		show("launch, "+limit.name, "%.1f ns; optimized %+.1f %s%s", ns["none"], added, verdict, ifHAMi("; HAMi %+.1f", ns["hami"]-ns["none"]))
	}
	us, verdict := medians(device, capped, "us", "time_allocation", "20000"), ""
	if device == "cuda" {
		verdict = against("within 1.25×", us["optimized"] <= 1.25*us["none"])
	}
	show("allocate and free, 20,000 live buffers", "%.2f µs; optimized %.2f %s%s", us["none"], us["optimized"], verdict, ifHAMi("; HAMi %.1f", us["hami"]))
	if device == "cpu" {
		seconds := figures(under("optimized", device, capped, "crowd", "256"), "seconds")[0]
		show("256 processes join", "%.2f s %s", seconds, against("under 2", seconds < 2))
	}
}

func ifHAMi(format string, value float64) string {
	if os.Getenv("HAMI_LIB") == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}

// computeShares measures throughput under compute limits, as a percentage of an unlimited run's.
func computeShares(device string) {
	kernels := [][]string{{"stream", "9"}, {"stream", "200"}, {"stream", "20000"}, {"graph", "200"}}
	for _, kernel := range kernels {
		scenario := slices.Concat([]string{"share"}, kernel)
		rate := figures(under("none", device, nil, append(scenario, "0.7")...), "rate")[0]
		for _, interposer := range interposers()[1:] {
			if interposer == "hami" && (device == "cpu" || kernel[1] != "200") { // its limiter needs a GPU's utilisation
				continue
			}
			seconds := "1.5"
			if interposer == "hami" && kernel[0] == "stream" {
				seconds = "5" // its limiter settles slowly
			}
			var shares []float64
			met := true
			for _, limit := range []float64{25, 50, 75} {
				output := under(interposer, device, []string{fmt.Sprint("CUDA_DEVICE_SM_LIMIT=", limit)}, append(scenario, seconds)...)
				shares = append(shares, shareOf(device, output, rate))
				met = met && math.Abs(shares[len(shares)-1]-limit) <= 3
			}
			show(fmt.Sprintf("%s at 25, 50, 75: %s, kernels of %.0f µs", interposer, kernel[0], 1e6/rate), "%.1f %s", shares, against("within 3 points", met))
		}
	}
}

// tenantShares measures two jobs with compute limits on one device.
func tenantShares(device string) {
	unlimited := figures(under("none", device, nil, "share", "stream", tenantKernel, "0.7"), "rate")[0]
	for _, clock := range []bool{true, false} {
		for _, limits := range [][2]int{{20, 40}, {30, 70}} {
			outputs := twoJobs(device, limits, clock)
			a, b := shareOf(device, outputs[0], unlimited), shareOf(device, outputs[1], unlimited)
			verdict := against("each within 3 points", math.Abs(a-20) <= 3 && math.Abs(b-40) <= 3)
			if limits[0] == 30 {
				verdict = against("27 to 33, and at least 60", math.Abs(a-30) <= 3 && b >= 60)
			}
			if !clock {
				verdict = "(without the shared clock)"
			}
			show(fmt.Sprintf("two jobs limited to %d and %d", limits[0], limits[1]), "%.1f and %.1f %s", a, b, verdict)
		}
	}
}

// shareOf takes the CPU's kernels by the time that they ran, since they sleep, and a sleep's length varies with the load.
func shareOf(device string, output kit.Output, unlimitedRate float64) float64 {
	if device == "cpu" {
		return figures(output, "share")[0]
	}
	return 100 * figures(output, "rate")[0] / unlimitedRate
}

func twoJobs(device string, limits [2]int, sharedClock bool) (outputs [2]kit.Output) {
	dir := must(os.MkdirTemp("", "gorun-bench-"))
	defer os.RemoveAll(dir)
	var now unix.Timespec
	must(0, unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	var jobs sync.WaitGroup
	for i, limit := range limits {
		env := []string{"CUDA_DEVICE_SM_LIMIT=" + strconv.Itoa(limit), "SHARED_DEVICE=" + dir + "/device"}
		if sharedClock {
			env = append(env, "GORUN_GPU_CLOCK_DIR="+dir)
		}
		jobs.Go(func() {
			outputs[i] = under("optimized", device, env, "share", "stream", tenantKernel, "3", fmt.Sprint(now.Sec+2))
		})
	}
	jobs.Wait()
	return outputs
}

// modelCosts says what each of the old HAMi's five costs adds to a launch, against the model with none of them.
func modelCosts(device string) {
	if device != "cpu" {
		show("skipped", "a GPU's launches vary by more than these costs")
		return
	}
	variants := "hami-model:costs=none:as=nothing"
	for _, cost := range []string{"getenv", "slots", "clock", "limiter", "devicecount", "all"} {
		variants += ",hami-model:costs=" + cost + ":as=" + cost
	}
	if hami := os.Getenv("HAMI_OLD_LIB"); hami != "" {
		variants += ",hami:lib=" + hami + ":as=the real old HAMi"
	}
	if os.Getenv("HAMI_LIB") != "" {
		variants += ",hami:as=the real HAMi"
	}
	// One point and one dimension leave nothing in a step but its launches.
	for _, c := range sweep(device, "kernel-storm", "--case", "balanced", "--param", "batch=1", "--param", "dim=1", "--gpu-memory", "1g", "--interposer", variants).Comparisons {
		show(c.Interposer, "%+.1f ns a launch (%+.1f to %+.1f), %s", *c.AddedNS, c.AddedNSCI[0], c.AddedNSCI[1], c.Verdict)
	}
	show("variables in the environment, which getenv scans", "%d", len(os.Environ()))
}
