package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

const (
	// tenantMemoryCap is far above what the tenants need. That they see it proves that an interposer intercepts.
	tenantMemoryCap = 60 << 30
	answerTimeout   = 2 * time.Minute

	secondsAlone    = 2.5
	secondsTogether = 5
)

// pytorchTenant is a running program that answers each line of its input with a line of figures.
type pytorchTenant struct {
	command *exec.Cmd
	stdin   io.WriteCloser
	stdout  *bufio.Reader
	stderr  bytes.Buffer
}

func startPyTorchTenant(node *sharedNode, role string, env ...string) *pytorchTenant {
	python := kit.Python()
	env = append(env, fmt.Sprint("CUDA_DEVICE_MEMORY_LIMIT=", tenantMemoryCap))

	return startTenant(node.command(env, python, kit.Path("tests/gpu/testdata/tenant.py"), role))
}

func startTenant(command *exec.Cmd) *pytorchTenant {
	tenant := &pytorchTenant{command: command}
	tenant.stdin = must(tenant.command.StdinPipe())
	tenant.stdout = bufio.NewReader(must(tenant.command.StdoutPipe()))
	if command.Stderr == nil {
		command.Stderr = &tenant.stderr
	}
	check(tenant.command.Start())
	return tenant
}

func (t *pytorchTenant) ask(request any) *pytorchTenant {
	must(fmt.Fprintln(t.stdin, request))
	return t
}

func (t *pytorchTenant) answer() kit.Output {
	timer := time.AfterFunc(answerTimeout, func() { _ = t.command.Process.Kill() })
	defer timer.Stop()

	line, err := t.stdout.ReadString('\n')
	if err != nil {
		check(fmt.Errorf("%v: %w\n%s", t.command.Args, t.command.Wait(), t.stderr.String()))
	}
	return kit.Output{Stdout: line}
}

func (t *pytorchTenant) stop() {
	check(t.stdin.Close())
	check(t.command.Wait())
}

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
		seesCap := figure(tenant.answer(), "total_memory") == tenantMemoryCap
		if node.layer.library != "" && !seesCap {
			check(fmt.Errorf("%s does not intercept %v", node.layer.name, tenant.command.Args))
		}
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
	alone.trainerRate = figure(t.trainer.ask(secondsAlone).answer(), "rate")

	for _, role := range serverRoles {
		output := t.servers[role].ask(secondsTogether).answer()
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
			rate := figure(tenants.trainer.ask(secondsAlone).answer(), "rate")
			show(layer.name+": trainer beside idle servers", "%.0f%% of its speed", 100*rate/alone.trainerRate)
		}

		if i == 0 {
			alone.longestKernelMs = figure(tenants.trainer.ask("profile").answer(), "longest_kernel_ms")
			show("trainer alone", "%.0f ms a step, longest kernel %.2f ms",
				1000/alone.trainerRate, alone.longestKernelMs)
		}

		for _, tenant := range tenants.all() {
			tenant.stop()
		}
		node.close()
	}
}

func showServerBesideTrainer(layer sharingLayer, tenants servingTenants, role string, alone aloneFigures) {
	tenants.trainer.ask(secondsTogether)
	server := tenants.servers[role].ask(secondsTogether).answer()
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
