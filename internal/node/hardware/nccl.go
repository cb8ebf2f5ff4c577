package hardware

import (
	"fmt"

	"github.com/gorun/gorun/launcher"
)

// NCCLHostID is the variable by which NCCL tells hosts apart.
const NCCLHostID = "NCCL_HOSTID"

// SharingEnv lets a rank use NCCL on a GPU that other ranks use too. NCCL refuses that within a
// host, so each rank passes for a host of its own, and they talk over the network.
func SharingEnv(rank, nodes int, env []string) []string {
	sharing := []string{fmt.Sprintf("%s=gorun-rank-%d", NCCLHostID, rank)}

	// Within one node sockets are enough, and need no working InfiniBand device.
	if _, isSet := launcher.LookupEnv(env, "NCCL_IB_DISABLE"); nodes == 1 && !isSet {
		sharing = append(sharing, "NCCL_IB_DISABLE=1")
	}

	return sharing
}

// LoopbackEnv keeps NCCL's sockets on loopback, unless the environment has chosen an interface.
func LoopbackEnv(env []string) []string {
	if _, isSet := launcher.LookupEnv(env, "NCCL_SOCKET_IFNAME"); isSet {
		return nil
	}

	return []string{"NCCL_SOCKET_IFNAME=lo"}
}
