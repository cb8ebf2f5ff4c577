package job

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// DefaultStall is the stall timeout of a workload, unless the user sets one.
const DefaultStall = 5 * time.Minute

// TrialGrace is the Grace of an experiment's trial, whose ranks are stopped only after it has failed.
const TrialGrace = 5 * time.Second

// Request is what the user asked of any job, workload or program.
type Request struct {
	JobName    string // --job-name
	Ranks      int    // on this node
	Device     string // hardware.Auto, CUDA or CPU
	Interposer interpose.Request
	Limits     interpose.Limits
	Env        []string // added to each rank's environment
	MPS        bool
	// CPUs, if not empty, holds the CPUs that each local rank is bound to.
	CPUs [][]int
	// Placement is the node's place in an attempt. The zero value is a job of this node alone.
	Placement Placement
	// StandIn, if not nil, makes the job's one rank play a rank of a larger job.
	StandIn *StandIn
	// Comparison says that the job is one side of a comparison, which is invalid unless the ranks
	// run under exactly the interposer that was asked for.
	Comparison bool
	// Stall is how long a rank may stay silent. Zero is DefaultStall for a workload, and no limit for a program.
	Stall time.Duration
	// Hang is how long the whole job may stay silent. Zero is no limit.
	Hang time.Duration
	// Grace is how long ranks have between the signal that stops them and SIGKILL.
	Grace time.Duration

	defaultName string // its script or workload
	// isWatched says that the job is a command's only one, which `gorun stacks` can ask. An experiment's trial is not.
	isWatched bool
}

// apparentWorld is the job as its ranks see it. It is zero for one that has yet to be placed.
func (r Request) apparentWorld() launcher.World {
	if r.StandIn != nil {
		return r.StandIn.World
	}

	return r.Placement.World
}

func (r Request) worldSize() int { return cmp.Or(r.apparentWorld().Size, r.Ranks) }

func (r Request) nodes() int { return max(1, r.apparentWorld().Nodes) }

// terms returns the settings that every node of a job must have alike, by the flag that sets each.
func (r Request) terms() map[string]string {
	terms := map[string]string{
		"--interposer":  r.Interposer.Name + " as " + r.Interposer.Label,
		"--gpu-memory":  r.Limits.AsAsked(),
		"--gpu-compute": fmt.Sprint(r.Limits.ComputePercent),
	}

	// Left out unless asked for, so that a node can still join one that runs an older gorun.
	if words := r.Limits.Words(); len(words) > 0 {
		terms["--gpu-priority, --gpu-burst and --gpu-swap"] = strings.Join(words, ", ")
	}

	if r.Hang != 0 {
		terms["--hang-timeout"] = r.Hang.String()
	}

	return terms
}

// CountRanks reads --nproc: a number, or gpu, cpu or auto.
func (n *Node) CountRanks(ctx context.Context, text, deviceKind string, addedEnv []string) (int, error) {
	word := strings.ToLower(strings.TrimSpace(text))

	switch word {
	case "cpu":
		return len(launcher.AllowedCPUs()), nil
	case "gpu", "auto":
		gpus, err := n.countGPUs(ctx, deviceKind, addedEnv)
		if err != nil || gpus > 0 {
			return gpus, err
		}

		if word == "gpu" {
			return 0, failure.Usagef("--nproc gpu: the job has no GPU; give a number, or cpu or auto")
		}

		return len(launcher.AllowedCPUs()), nil
	}

	count, err := units.ParseInt(text)
	if err != nil || count < 1 || count > launcher.MaxProcesses {
		return 0, failure.Usagef("--nproc %.40s: give a number from 1 to %d, or gpu, cpu or auto",
			cmp.Or(text, `""`), launcher.MaxProcesses)
	}

	return int(count), nil
}

// countGPUs counts the real GPUs that a job would see. The CPU driver's devices are none.
func (n *Node) countGPUs(ctx context.Context, deviceKind string, addedEnv []string) (int, error) {
	if deviceKind == hardware.CPU {
		return 0, nil
	}

	device, err := n.Device(ctx, deviceKind, addedEnv)
	if err != nil || device.Kind != hardware.CUDA {
		return 0, err
	}

	return len(device.GPUs), nil
}
