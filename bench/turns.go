package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"sort"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/tests/kit"
)

// Seconds, from the moment when the tenants begin.
const (
	settledAt = 0.4
	changeAt  = 1.1 // a neighbour arrives, or is killed
	endAt     = 2.0
)

// steadyLoad is work that a tenant keeps queued: see the `load` scenario in tests/fixtures/limits.
type steadyLoad struct {
	kind string // "kernel" or "copy"
	size int    // microseconds of a kernel, or KiB of a copy
}

var (
	shortKernels  = steadyLoad{"kernel", 10}
	mediumKernels = steadyLoad{"kernel", 300}
	longKernels   = steadyLoad{"kernel", 20000}
	largeCopies   = steadyLoad{"copy", 16 << 10}
)

// loadTenant is one tenant of a benchmark.
type loadTenant struct {
	load    steadyLoad
	share   float64 // 0 for none
	env     []string
	beginAt float64
	signal  syscall.Signal // sent at changeAt, unless it is 0
}

// progress is when each of a tenant's equal chunks of work finished, in seconds.
type progress []float64

// rate returns the chunks a second between two moments, counting the parts of those that span either.
func (p progress) rate(from, to float64) float64 {
	return (p.doneAt(to) - p.doneAt(from)) / (to - from)
}

func (p progress) doneAt(moment float64) float64 {
	next := sort.SearchFloat64s(p, moment)
	if next == 0 || next == len(p) {
		return float64(next)
	}
	return float64(next) + (moment-p[next-1])/(p[next]-p[next-1])
}

func monotonicSeconds() float64 {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	return float64(now.Nano()) / 1e9
}

// runLoads runs the tenants together, and returns the progress of each. One that is signalled has none.
func runLoads(node *sharedNode, tenants ...loadTenant) []progress {
	origin := monotonicSeconds() + 1.3 + 0.4*float64(len(tenants)) // each must have opened the device by then

	commands := make([]*exec.Cmd, len(tenants))
	outputs := make([]bytes.Buffer, len(tenants))
	for i, tenant := range tenants {
		env := tenant.env
		if tenant.share != 0 {
			mpsShare := fmt.Sprint("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=", tenant.share)
			env = append(env, computeLimit(tenant.share), mpsShare)
		}

		arguments := fmt.Sprintf("load %s %d %f %f %f",
			tenant.load.kind, tenant.load.size, origin, tenant.beginAt, endAt)
		commands[i] = node.command(env, append([]string{kit.Fixture("limits")}, strings.Fields(arguments)...)...)
		commands[i].Stdout = &outputs[i]
		commands[i].Stderr = &outputs[i]
		check(commands[i].Start())
	}

	time.Sleep(time.Duration((origin + changeAt - monotonicSeconds()) * float64(time.Second)))
	for i, tenant := range tenants {
		if tenant.signal != 0 {
			check(commands[i].Process.Signal(tenant.signal))
			defer killAndWait(commands[i])
		}
	}

	progresses := make([]progress, len(tenants))
	for i, tenant := range tenants {
		if tenant.signal != 0 {
			continue
		}
		if err := commands[i].Wait(); err != nil {
			check(fmt.Errorf("%w\n%s", err, outputs[i].String()))
		}
		progresses[i] = figures(kit.Output{Stdout: outputs[i].String()}, "done")
	}
	return progresses
}

func killAndWait(command *exec.Cmd) {
	_ = command.Process.Kill() // it may be dead already
	_ = command.Wait()
}

// turnsBenchmark holds each load's rate when it is alone, with no interposer.
type turnsBenchmark struct {
	aloneRates map[steadyLoad]float64
}

// turns measures how tenants that all want the whole device divide it.
func turns(on device) {
	bench := turnsBenchmark{aloneRates: map[steadyLoad]float64{}}
	bare := openSharedNode(on, sharingLayer{interposer: none})
	defer bare.close()

	for _, load := range []steadyLoad{shortKernels, mediumKernels, longKernels} {
		bench.measureAlone(bare, load)
	}

	for _, layer := range sharingLayers(on) {
		node := openSharedNode(on, layer)
		bench.showShares(node, "kernels", withShares(mediumKernels, 25, 75)...)
		bench.showShares(node, "10 µs beside 20 ms",
			loadTenant{load: shortKernels, share: 50}, loadTenant{load: longKernels, share: 50})

		bench.measureAlone(bare, largeCopies) // on a shared host, the link's speed drifts by a third in a minute
		bench.showShares(node, "copies", withShares(largeCopies, 25, 75)...)

		if layer.isOptimized() {
			bench.showShares(node, "kernels", withShares(mediumKernels, 20, 30, 50)...)
			bench.showShares(node, "kernels", withShares(mediumKernels, 5, 5, 10, 10, 15, 15, 20, 20)...)
			bench.showBurst(node)
			bench.showLossTo(node, syscall.SIGKILL)
			bench.showLossTo(node, syscall.SIGSTOP)
		}
		node.close()
	}
}

func (b turnsBenchmark) measureAlone(bare *sharedNode, load steadyLoad) {
	b.aloneRates[load] = runLoads(bare, loadTenant{load: load})[0].rate(settledAt, endAt)
}

func withShares(load steadyLoad, shares ...float64) []loadTenant {
	var tenants []loadTenant
	for _, share := range shares {
		tenants = append(tenants, loadTenant{load: load, share: share})
	}
	return tenants
}

// percent returns a tenant's throughput between two moments, as a percentage of what it is alone.
func (b turnsBenchmark) percent(load steadyLoad, done progress, from, to float64) float64 {
	return 100 * done.rate(from, to) / b.aloneRates[load]
}

func (b turnsBenchmark) showShares(node *sharedNode, name string, tenants ...loadTenant) {
	var wanted, achieved []float64
	total, met := 0.0, true

	for i, done := range runLoads(node, tenants...) {
		share := b.percent(tenants[i].load, done, settledAt, endAt)
		wanted = append(wanted, tenants[i].share)
		achieved = append(achieved, share)
		total += share
		met = met && isNear(share, tenants[i].share)
	}

	verdict := ""
	if node.layer.isOptimized() {
		verdict = target("within 3 points, and 90% in all", met && total >= 90)
	}
	show(fmt.Sprintf("%s: %s at %v", node.layer.name, name, wanted), "%.1f, %.1f%% in all %s", achieved, total, verdict)
}

func (b turnsBenchmark) showBurst(node *sharedNode) {
	done := runLoads(node,
		loadTenant{load: mediumKernels, share: 25, env: []string{"GORUN_GPU_BURST=1"}},
		loadTenant{load: mediumKernels, beginAt: changeAt},
	)[0]

	alone := b.percent(mediumKernels, done, settledAt, changeAt)
	after := b.percent(mediumKernels, done, changeAt+0.05, changeAt+0.25)
	show("a share of 25 with burst, alone", "%.1f%% %s", alone, target("97%", alone >= 97))
	show("from 50 to 250 ms after a neighbour arrives", "%.1f%% %s", after, target("25, within 3", isNear(after, 25)))
}

// showLossTo signals a tenant of high priority, so that it is sure to have the turn.
func (b turnsBenchmark) showLossTo(node *sharedNode, signal syscall.Signal) {
	done := runLoads(node,
		loadTenant{load: mediumKernels},
		loadTenant{load: mediumKernels, env: []string{"CUDA_TASK_PRIORITY=0"}, signal: signal},
	)[0]

	lostMs := 1000 * (endAt - changeAt) * (1 - b.percent(mediumKernels, done, changeAt, endAt)/100)
	resumed := done[min(len(done)-1, sort.SearchFloat64s(done, changeAt))]
	show(fmt.Sprint("a tenant ", signal, " in its turn"), "the other resumes in %.0f ms, and loses %.0f ms %s",
		1000*(resumed-changeAt), lostMs, target("50 ms", lostMs <= 50))
}
