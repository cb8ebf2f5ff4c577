//go:build peers

package peers

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

// slurmConf describes three nodes that are all on loopback. DIR and HOST are replaced.
const slurmConf = `ClusterName=test
SlurmctldHost=HOST(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
StateSaveLocation=DIR
SlurmdSpoolDir=DIR/%n
SlurmdPidFile=DIR/%n.pid
SlurmctldPidFile=DIR/ctld.pid
MpiDefault=none
ReturnToService=2
TopologyPlugin=topology/tree
NodeName=n[1-3] NodeHostname=HOST NodeAddr=127.0.0.1 Port=[17001-17003] CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
`

const slurmTopology = `SwitchName=odd Nodes=n[1,3]
SwitchName=even Nodes=n2
SwitchName=spine Switches=odd,even
`

// slurmCluster is a Slurm of the test's own, in a network namespace.
type slurmCluster struct {
	dir  string
	host host
}

func startSlurm(t *testing.T) slurmCluster {
	cluster := slurmCluster{dir: t.TempDir(), host: newHost(t, "slurm")}
	succeed(t, cluster.host.ip("address", "add", "127.0.0.2/8", "dev", "lo")...)

	conf := strings.NewReplacer("DIR", cluster.dir, "HOST", launcher.Hostname()).Replace(slurmConf)
	check(t, os.WriteFile(cluster.dir+"/slurm.conf", []byte(conf), 0o644))
	check(t, os.WriteFile(cluster.dir+"/topology.conf", []byte(slurmTopology), 0o644))

	startDaemon(t, cluster.command("slurmctld", "-D"))
	for _, node := range []string{"n1", "n2", "n3"} {
		check(t, os.Mkdir(filepath.Join(cluster.dir, node), 0o755))
		startDaemon(t, cluster.command("slurmd", "-D", "-N", node))
	}
	await(t, "3 idle\n", cluster.command("sinfo", "-h", "-o", "%D %t")...)
	return cluster
}

// command returns the words that run a command in the cluster. It uses nsenter, since `ip netns exec` would hide the
// cgroups, without which slurmd does not start.
func (c slurmCluster) command(argv ...string) []string {
	return append([]string{
		"nsenter", "--net=/run/netns/" + string(c.host), "env",
		"SLURM_CONF=" + c.dir + "/slurm.conf",
		"XDG_CONFIG_HOME=" + c.dir,
		"PATH=" + filepath.Dir(kit.Gorun()) + ":/usr/sbin:" + os.Getenv("PATH"),
	}, argv...)
}

// startDaemon runs a command until the test ends.
func startDaemon(t *testing.T, argv []string) {
	daemon := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	daemon.Cancel = func() error { return daemon.Process.Signal(syscall.SIGTERM) }
	daemon.WaitDelay = 10 * time.Second // and then SIGKILL

	check(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() })
}

func TestSlurm(t *testing.T) {
	cluster := startSlurm(t)

	t.Run("each node finds its place", func(t *testing.T) {
		lines := succeed(t, cluster.command("srun", "-w", "n1,n2",
			"gorun", "-n", "2", "sh", "-c", "echo $RANK/$WORLD_SIZE $SLURMD_NODENAME")...)

		const want = "0/4 n1\n1/4 n1\n2/4 n2\n3/4 n2\n"
		if got := strings.Join(sortedLines(lines), ""); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	})

	t.Run("nodes under one switch get adjacent ranks", func(t *testing.T) {
		lines := succeed(t, cluster.command("srun", "-N", "3",
			"gorun", "--rank-order", "topology", "sh", "-c", "echo $RANK $SLURM_NODEID $SLURM_TOPOLOGY_ADDR")...)

		const want = "0 0 spine.odd.n1\n1 2 spine.odd.n3\n2 1 spine.even.n2\n"
		if got := strings.Join(sortedLines(lines), ""); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	})

	t.Run("two launchers on a node are refused", func(t *testing.T) {
		output := kit.Run(nil, cluster.command("srun", "-N", "2", "-n", "4", "gorun", "true")...)
		expectOutput(t, output, 2, "--ntasks-per-node=1")
	})

	t.Run("the example runs", func(t *testing.T) {
		log := cluster.dir + "/out"
		succeed(t, cluster.command("sbatch", "--wait", "--output", log,
			kit.Path("examples/slurm.sbatch"), "combined", "--steps", "3")...)

		if text, err := os.ReadFile(log); !strings.Contains(string(text), "3 steps, verified") {
			t.Errorf("it printed %q: %v", text, err)
		}
	})
}
