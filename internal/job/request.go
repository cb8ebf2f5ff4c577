package job

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// Request is what any job is asked to be, workload or program.
type Request struct {
	Ranks      int
	Device     string // hardware.Auto, CUDA or CPU
	Interposer interpose.Request
	Limits     interpose.Limits
	Env        []string // added to each rank's
	MPS        bool
	// CPUs, if not empty, holds the CPUs that each local rank is bound to.
	CPUs [][]int
	// Placement is the node's place in an attempt. The zero value is a job of this node alone.
	Placement Placement
	// Comparison says that the job is one side of a comparison, which inherited interposing would void.
	Comparison bool
	// Stall is how long a rank may stay silent: zero is DefaultStall for a workload, and no limit for a program.
	Stall time.Duration
	// Grace is how long ranks have to end before SIGKILL.
	Grace time.Duration
}

func (s Request) worldSize() int { return cmp.Or(s.Placement.World.Size, s.Ranks) }

func (s Request) nodes() int { return max(1, s.Placement.World.Nodes) }

// DefaultStall is the stall limit of a workload unless the user sets one.
const DefaultStall = 5 * time.Minute

// TrialGrace is the Grace of a job that is one of many, whose ranks are ended in a hurry only after it has failed.
const TrialGrace = 5 * time.Second

// CountRanks reads --nproc: a number, or gpu, cpu or auto.
func (n *Node) CountRanks(ctx context.Context, text, device string, env []string) (int, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains([]string{"gpu", "cpu", "auto"}, word) {
		count, err := units.ParseInt(text)
		if err != nil || count < 1 || count > launcher.MaxProcesses {
			return 0, failure.Usagef("--nproc %.40s: give a number from 1 to %d, or gpu, cpu or auto", cmp.Or(text, `""`), launcher.MaxProcesses)
		}
		return int(count), nil
	}
	if word != "cpu" && device != hardware.CPU {
		found, err := n.Device(ctx, device, env)
		if err != nil {
			return 0, err
		}
		if found.Kind == hardware.CUDA {
			return len(found.GPUs), nil
		}
	}
	if word == "gpu" {
		return 0, failure.Usagef("--nproc gpu: the job has no GPU; give a number, or cpu or auto")
	}
	return len(launcher.AllowedCPUs()), nil
}
