package main

import (
	"fmt"

	"github.com/gorun/gorun/tests/kit"
)

const (
	secondsAlone    = 2.5
	secondsTogether = 5
)

// servingTenants are a trainer and two servers, of which at most one serves at a time.
type servingTenants struct {
	trainer *pytorchTenant
	servers map[string]*pytorchTenant
}

var serverRoles = []string{"resnet", "llm"}

// startServingTenants gives the servers what priority the layer has. HAMi's needs its monitor, and so the trainer is
// limited to half of the GPU in its place.
func startServingTenants(node *sharedNode) servingTenants {
	trainerEnv := []string{"CUDA_MPS_CLIENT_PRIORITY=1"}
	if node.layer.library != "" && !node.layer.isOptimized() {
		trainerEnv = append(trainerEnv, computeLimit(50))
	}

	tenants := servingTenants{
		trainer: startPyTorchTenant(node, "trainer", trainerEnv...),
		servers: map[string]*pytorchTenant{},
	}
	for _, role := range serverRoles {
		tenants.servers[role] = startPyTorchTenant(node, role, "CUDA_TASK_PRIORITY=0", "CUDA_MPS_CLIENT_PRIORITY=0")
	}

	for _, tenant := range tenants.all() {
		tenant.awaitReady(node.layer)
	}
	return tenants
}

func (t servingTenants) all() []*pytorchTenant {
	return []*pytorchTenant{t.trainer, t.servers["resnet"], t.servers["llm"]}
}

// aloneFigures are what each tenant does with no neighbour and no interposer.
type aloneFigures struct {
	trainerRate     float64
	longestKernelMs float64
	servers         map[string]kit.Output
}

func (t servingTenants) measureAlone() aloneFigures {
	alone := aloneFigures{servers: map[string]kit.Output{}}
	alone.trainerRate = call(t.trainer, "rate", "run", secondsAlone)

	for _, role := range serverRoles {
		output := tell(t.servers[role], "run", secondsTogether)
		alone.servers[role] = output
		show(role+" alone", "p50 %.2f ms, p99 %.2f ms", figure(output, "p50"), figure(output, "p99"))
	}
	return alone
}

// priorities measures a high-priority served model beside a trainer.
func priorities(on device) {
	if on == cpu {
		showAbsent("PyTorch tenants", "a GPU")
		return
	}

	var alone aloneFigures
	for i, layer := range sharingLayers(on) {
		node := openSharedNode(on, layer)
		tenants := startServingTenants(node)
		if i == 0 {
			alone = tenants.measureAlone()
		}

		for _, role := range serverRoles {
			showServerBesideTrainer(layer, tenants, role, alone)
		}
		if layer.isOptimized() {
			showBesideIdleNeighbours(layer, tenants, alone)
		}

		if i == 0 {
			alone.longestKernelMs = tenants.showLeastLatency(alone)
		}

		for _, tenant := range tenants.all() {
			tenant.stop()
		}
		node.close()
	}
}

// showLeastLatency shows what no scheduler in user space can spare a request: the rest of the trainer's running kernel,
// and then a GPU that has the trainer's context, cache and clock speed. It returns the trainer's longest kernel.
// The profiler slows the trainer, so it comes last.
func (t servingTenants) showLeastLatency(alone aloneFigures) (longestKernelMs float64) {
	const requests = 25

	afterTrainerMs := medians(requests, func() float64 {
		tell(t.trainer, "once")
		return call(t.servers["resnet"], "ms", "once")
	})[0]

	profile := tell(t.trainer, "profile")
	longestKernelMs = figure(profile, "longest_kernel_ms")
	remainderMs := figure(profile, "median_remainder_ms")

	show("trainer alone", "%.0f ms a step, longest kernel %.2f ms", 1000/alone.trainerRate, longestKernelMs)
	show("the least p50 for resnet beside it", "%.2f× alone: %.3f ms for the rest of a kernel, and %.3f just after one",
		(remainderMs+afterTrainerMs)/figure(alone.servers["resnet"], "p50"), remainderMs, afterTrainerMs)
	return longestKernelMs
}

func showBesideIdleNeighbours(layer sharingLayer, tenants servingTenants, alone aloneFigures) {
	rate := call(tenants.trainer, "rate", "run", secondsAlone)
	show(layer.name+": trainer beside idle servers", "%.0f%% of its speed", 100*rate/alone.trainerRate)

	p50 := call(tenants.servers["resnet"], "p50", "run", secondsAlone)
	show(layer.name+": resnet beside an idle trainer, p50", "%.3f ms, %.2f× alone",
		p50, p50/figure(alone.servers["resnet"], "p50"))
}

func showServerBesideTrainer(layer sharingLayer, tenants servingTenants, role string, alone aloneFigures) {
	tenants.trainer.ask("run", secondsTogether)
	server := tell(tenants.servers[role], "run", secondsTogether)
	trainerSpeed := figure(tenants.trainer.answer(), "rate") / alone.trainerRate

	p50, p99 := figure(server, "p50"), figure(server, "p99")
	aloneP50, aloneP99 := figure(alone.servers[role], "p50"), figure(alone.servers[role], "p99")
	timeLeft := 1 - figure(server, "rate")*figure(alone.servers[role], "mean")/1000

	p50Target, p99Target, trainerTarget := "", "", ""
	if layer.isOptimized() {
		trainerTarget = target("85%", trainerSpeed/timeLeft >= 0.85)
		p50Target = target("1.1×", p50 <= 1.1*aloneP50)
		p99Target = target("1.1×", p99 <= 1.1*aloneP99)
	}
	if layer.isOptimized() && role == "resnet" {
		bound := aloneP99 + alone.longestKernelMs + 0.3
		p50Target = target("1.2×", p50 <= 1.2*aloneP50)
		p99Target = target(fmt.Sprintf("%.2f ms", bound), p99 <= bound)
	}

	name := layer.name + ": " + role + " beside the trainer"
	show(name+", p50", "%.2f ms, %.2f× alone %s", p50, p50/aloneP50, p50Target)
	show(name+", p99", "%.2f ms, %.2f× alone %s", p99, p99/aloneP99, p99Target)
	show(name+", trainer", "%.0f%% of its speed, %.0f%% of the time left %s",
		100*trainerSpeed, 100*trainerSpeed/timeLeft, trainerTarget)
}
