package main

import (
	"fmt"
	"time"

	"github.com/gorun/gorun/internal/measure/stats"
)

// A host's speed drifts by more than the targets allow, so a server alone and beside the trainer take turns.
const (
	servingRounds   = 4
	secondsAlone    = 1
	secondsTogether = 1.5
)

// requestsForTargets is how many a server answers alone where targets apply. The p99 of a hundred is the slowest two.
const requestsForTargets = 600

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

// requests are those that a server has answered, over several rounds.
type requests struct {
	latenciesMs []float64
	seconds     float64
}

func (r *requests) serve(server *pytorchTenant, seconds float64) {
	output := tell(server, "run", seconds)
	r.latenciesMs = append(r.latenciesMs, figures(output, "ms")...)
	r.seconds += figure(output, "seconds")
}

func (r *requests) percentile(percent float64) float64 {
	return stats.Quantile(r.latenciesMs, percent/100)
}

// prioritiesBenchmark holds what each layer is compared with: tenants that have no interposer, and run alone.
type prioritiesBenchmark struct {
	plain           servingTenants
	trainerRate     float64
	longestKernelMs float64
}

// priorities measures a high-priority served model beside a trainer.
func priorities(on device) {
	if on == cpu {
		showAbsent("PyTorch tenants", "a GPU")
		return
	}

	bare := openSharedNode(on, sharingLayer{interposer: none})
	defer bare.close()

	bench := prioritiesBenchmark{plain: startServingTenants(bare)}
	bench.trainerRate = call(bench.plain.trainer, "rate", "run", 2*secondsAlone)
	bench.showLayer(bare.layer, bench.plain)
	bench.profileTrainer()
	stopTenants(bench.plain.trainer)

	for _, layer := range sharingLayers(on) {
		if layer.name == none.name {
			continue
		}

		node := openSharedNode(on, layer)
		tenants := startServingTenants(node)
		bench.showLayer(layer, tenants)
		stopTenants(tenants.all()...)
		node.close()
	}

	stopTenants(bench.plain.servers["resnet"], bench.plain.servers["llm"])
}

func (b *prioritiesBenchmark) showLayer(layer sharingLayer, tenants servingTenants) {
	for _, role := range serverRoles {
		b.showServerBesideTrainer(layer, tenants, role)
	}

	if layer.isOptimized() {
		rate := call(tenants.trainer, "rate", "run", 2*secondsAlone)
		show(layer.name+": trainer beside idle servers", "%.0f%% of its speed", 100*rate/b.trainerRate)
	}
}

// profileTrainer shows what no scheduler in user space can spare a request: the rest of the trainer's running kernel,
// and then a GPU that has the trainer's context, cache and clock speed. The profiler slows the trainer for good.
func (b *prioritiesBenchmark) profileTrainer() {
	const pairs = 20

	trainer, server := b.plain.trainer, b.plain.servers["resnet"]
	stepTime := time.Duration(float64(time.Second) / b.trainerRate)

	// The server sleeps as long in both, since a CPU that has slept is slower.
	ms := medians(pairs, func() float64 {
		tell(trainer, "once")
		return call(server, "ms", "once")
	}, func() float64 {
		time.Sleep(stepTime)
		return call(server, "ms", "once")
	})

	profile := tell(trainer, "profile")
	b.longestKernelMs = figure(profile, "longest_kernel_ms")

	show("trainer alone", "%.0f ms a step, longest kernel %.2f ms", 1000/b.trainerRate, b.longestKernelMs)
	show("what resnet's p50 cannot be spared", "%.3f ms for the rest of a kernel, and %.3f for following the trainer",
		figure(profile, "median_remainder_ms"), ms[0]-ms[1])
}

func (b *prioritiesBenchmark) showServerBesideTrainer(layer sharingLayer, tenants servingTenants, role string) {
	var alone, together requests
	var trainerRates []float64

	wantedRequests := 0
	if layer.isOptimized() {
		wantedRequests = requestsForTargets
	}

	for len(trainerRates) < servingRounds || len(alone.latenciesMs) < wantedRequests {
		alone.serve(b.plain.servers[role], secondsAlone)

		tenants.trainer.ask("run", secondsTogether)
		together.serve(tenants.servers[role], secondsTogether)
		trainerRates = append(trainerRates, figure(tenants.trainer.answer(), "rate"))
	}

	p50, p99 := together.percentile(50), together.percentile(99)
	aloneP50, aloneP99 := alone.percentile(50), alone.percentile(99)
	trainerSpeed := stats.Mean(trainerRates) / b.trainerRate
	timeLeft := 1 - float64(len(together.latenciesMs))*stats.Mean(alone.latenciesMs)/1000/together.seconds

	p50Target, p99Target, trainerTarget := "", "", ""
	if layer.isOptimized() {
		trainerTarget = target("85%", trainerSpeed/timeLeft >= 0.85)
		p50Target = target("1.1×", p50 <= 1.1*aloneP50)
		p99Target = target("1.1×", p99 <= 1.1*aloneP99)
	}
	if layer.isOptimized() && role == "resnet" {
		bound := aloneP99 + b.longestKernelMs + 0.3
		p50Target = target("1.2×", p50 <= 1.2*aloneP50)
		p99Target = target(fmt.Sprintf("%.2f ms", bound), p99 <= bound)
	}

	name := layer.name + ": " + role + " beside the trainer"
	show(name+", p50", "%.2f ms, %.2f alone: %.2f× %s", p50, aloneP50, p50/aloneP50, p50Target)
	show(name+", p99", "%.2f ms, %.2f alone: %.2f× %s", p99, aloneP99, p99/aloneP99, p99Target)
	show(name+", trainer", "%.0f%% of its speed, %.0f%% of the time left %s",
		100*trainerSpeed, 100*trainerSpeed/timeLeft, trainerTarget)
}
