package job

import (
	"context"

	"github.com/gorun/gorun/internal/job/pyhook"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native"
)

// StandIn is for a prediction, in which one process runs over a stand-in for NCCL.
type StandIn struct {
	// World is the job that does not exist. The process is its FirstRank, with a LOCAL_RANK of 0.
	World launcher.World
	// Socket is where the stand-in asks how long a collective takes.
	Socket string
}

// withStandIn preloads the stand-in NCCL, and gives the rank the variables of the job that it plays a part in.
func withStandIn(_ context.Context, in planInput) (contribution, error) {
	standIn := in.request.StandIn
	if standIn == nil {
		return contribution{}, nil
	}

	library, err := native.StandInNCCL.Path()
	if err != nil {
		return contribution{}, err
	}

	env := []string{
		pyhook.PredictVariable + "=" + standIn.Socket,
		"GORUN_NCCL_LIB=" + library,
		// With each of these, PyTorch would wait for something from another rank.
		"TORCH_NCCL_RANKS_PER_ROOT=2000000000",
		"TORCH_DISTRIBUTED_DEBUG=OFF",
		"TORCH_DIST_INIT_BARRIER=0",
	}

	if in.device != nil && in.device.Kind == hardware.CPU {
		env = append(env, "GORUN_PREDICT_ON_CPU=1")
	}

	world := standIn.World
	world.MasterAddr = in.world.MasterAddr
	world.MasterPort = in.world.MasterPort
	world.RunID = in.world.RunID

	rank := rankContribution{env: world.Env(0, in.env)}

	return contribution{env: env, preloads: []string{library}, ranks: []rankContribution{rank}}, nil
}
