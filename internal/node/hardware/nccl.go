package hardware

import (
	"fmt"

	"github.com/gorun/gorun/launcher"
)

// SharingEnv lets a rank use NCCL on a GPU that other ranks use too. NCCL refuses two ranks of one
// host on the same GPU, so each rank gets a host ID of its own, and the ranks talk over sockets.
func SharingEnv(rank int) []string {
	return []string{
		fmt.Sprintf("NCCL_HOSTID=gorun-rank-%d", rank),
		"NCCL_IB_DISABLE=1",
	}
}

// LoopbackEnv keeps NCCL's sockets on loopback, unless the environment has chosen an interface.
func LoopbackEnv(env []string) []string {
	if _, isSet := launcher.LookupEnv(env, "NCCL_SOCKET_IFNAME"); isSet {
		return nil
	}

	return []string{"NCCL_SOCKET_IFNAME=lo"}
}
