//go:build peers

// Package peers runs other people's unmodified programs under gorun, and gorun under Slurm. Every
// host is a network namespace that the test makes.
package peers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

func succeed(t *testing.T, argv ...string) string {
	t.Helper()
	output := kit.Run(nil, argv...)
	if err := output.Err(); err != nil {
		t.Fatalf("%q: %v", argv, err)
	}
	return output.Stdout
}

// await repeats a command until it prints the text.
func await(t *testing.T, text string, argv ...string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if output := kit.Run(nil, argv...); strings.Contains(output.Stdout, text) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%q never printed %q: %+v", argv, text, output)
		}
	}
}

// newHost makes a namespace with only loopback, and returns the words that run a command in it.
func newHost(t *testing.T, suffix string) []string {
	name := fmt.Sprintf("gorun-%d-%s", os.Getpid(), suffix)
	succeed(t, "ip", "netns", "add", name)
	t.Cleanup(func() { kit.Run(nil, "ip", "netns", "delete", name) })
	succeed(t, "ip", "-n", name, "link", "set", "lo", "up")
	return []string{"ip", "netns", "exec", name}
}

// twoHosts joins two namespaces by a link called wire. Their addresses are from a range kept for documentation.
func twoHosts(t *testing.T) [2][]string {
	hosts := [2][]string{newHost(t, "a"), newHost(t, "b")}
	succeed(t, "ip", "link", "add", "wire", "netns", hosts[0][3], "type", "veth", "peer", "name", "wire", "netns", hosts[1][3])
	for i, host := range hosts {
		succeed(t, "ip", "-n", host[3], "address", "add", fmt.Sprintf("192.0.2.%d/24", i+1), "dev", "wire")
		succeed(t, "ip", "-n", host[3], "link", "set", "wire", "up")
	}
	for _, host := range hosts {
		await(t, "state UP", "ip", "-n", host[3], "link", "show", "wire")
	}
	return hosts
}

func onBoth(hosts [2][]string, args ...string) (outputs [2]kit.Output) {
	var nodes sync.WaitGroup
	for i, host := range hosts {
		nodes.Go(func() {
			outputs[i] = kit.Run([]string{"GORUN_TOKEN=peers", "GLOO_SOCKET_IFNAME=wire"},
				slices.Concat(host, []string{kit.Gorun(), "--nnodes", "2", "--rdzv-endpoint", "192.0.2.1"}, args)...)
		})
	}
	nodes.Wait()
	return outputs
}

func TestPyTorchDDP(t *testing.T) {
	script, alone := kit.Path("tests/peers/testdata/ddp.py"), append(newHost(t, "alone"), "env", "GLOO_SOCKET_IFNAME=lo", kit.Gorun())
	output := kit.Run(nil, append(alone, "--standalone", "--nproc_per_node", "2", "--max_restarts", "1", script, "1")...)
	if output.Status != 0 || output.Figures("gradient")[0] != 1 || !strings.Contains(output.Stderr, "| ValueError: planted") {
		t.Errorf("one node: %+v", output)
	}
	if outputs := onBoth(twoHosts(t), "--nproc-per-node", "2", "--max-restarts", "1", script, "1"); outputs[0].Figures("gradient")[0] != 3 || outputs[0].Status != 0 || outputs[1].Status != 0 {
		t.Errorf("two nodes: %+v", outputs)
	}
}

func TestMPI(t *testing.T) {
	for _, flavour := range []string{"mpich", "openmpi"} {
		t.Run(flavour, func(t *testing.T) {
			program, alone := filepath.Join(t.TempDir(), "allreduce"), append(newHost(t, "alone"), kit.Gorun(), "-np", "4")
			succeed(t, "mpicc."+flavour, "-o", program, kit.Path("tests/peers/testdata/allreduce.c"))
			if output := kit.Run(nil, append(alone, program)...); output.Status != 0 || !strings.Contains(output.Stdout, "size=4 sum=6\n") {
				t.Errorf("%+v", output)
			}
			if output := kit.Run(nil, append(alone, program, "42")...); output.Status != 42 || !strings.Contains(output.Stderr, "rank 3 on") {
				t.Errorf("an abort: %+v", output)
			}
			// Behind a script gorun cannot see which MPI it is. It runs as one job, or fails.
			if output := kit.Run(nil, append(alone, "sh", "-c", program)...); (output.Status == 0) != strings.Contains(output.Stdout, "size=4 sum=6\n") {
				t.Errorf("behind a script: %+v", output)
			}
			if flavour == "mpich" {
				// PMI crosses the link, but data goes through the shared kernel: over UCX's TCP, MPICH 4.0
				// can hang in MPI_Finalize, flushing to a peer that has stopped listening.
				if outputs := onBoth(twoHosts(t), "-n", "2", "--timeout", "30s", "--env", "UCX_TLS=posix,self", program); !strings.Contains(outputs[0].Stdout, "size=4 sum=6\n") || outputs[0].Status != 0 || outputs[1].Status != 0 {
					t.Errorf("two nodes: %+v", outputs)
				}
			}
		})
	}
}

// [pytorch#150532] Neither host can resolve any name.
func TestNodeLossAndPartitionEndTheJobEverywhere(t *testing.T) {
	for name, c := range map[string]struct {
		fault  string
		second int
	}{
		"partition": {"ip link set wire down", 1},
		"node loss": {"kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat)", -1}, // its own gorun: the supervisor's parent
	} {
		t.Run(name, func(t *testing.T) {
			outputs := onBoth(twoHosts(t), "sh", "-c", "if [ $RANK = 1 ]; then "+c.fault+"; fi; sleep 600")
			if outputs[0].Status != 1 || !strings.Contains(outputs[0].Stderr, "lost node 1") || outputs[1].Status != c.second {
				t.Errorf("%+v", outputs)
			}
		})
	}
}

func TestTwoSlurmNodes(t *testing.T) {
	dir, host := t.TempDir(), newHost(t, "slurm")
	succeed(t, "ip", "-n", host[3], "address", "add", "127.0.0.2/8", "dev", "lo")
	conf := strings.NewReplacer("DIR", dir, "HOST", launcher.Hostname(), ";", "\n").Replace(
		"ClusterName=test;SlurmctldHost=HOST(127.0.0.1);AuthType=auth/none;CredType=cred/none;SlurmUser=root;" +
			"CommunicationParameters=NoCtldInAddrAny,NoInAddrAny;ProctrackType=proctrack/linuxproc;TaskPlugin=task/none;" +
			"SlurmdParameters=config_overrides;StateSaveLocation=DIR;SlurmdSpoolDir=DIR/%n;SlurmdPidFile=DIR/%n.pid;SlurmctldPidFile=DIR/ctld.pid;" +
			"MpiDefault=none;ReturnToService=2;NodeName=n[1-2] NodeHostname=HOST NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=4;PartitionName=all Nodes=ALL Default=YES State=UP;")
	if err := os.WriteFile(dir+"/slurm.conf", []byte(conf), 0o644); err != nil {
		t.Fatal(err)
	}
	succeed(t, "mkdir", dir+"/n1", dir+"/n2")
	// `ip netns exec` would hide the cgroups, without which slurmd does not start.
	host = slices.Clip(append([]string{"nsenter", "--net=/run/netns/" + host[3]}, "env", "SLURM_CONF="+dir+"/slurm.conf", "XDG_CONFIG_HOME="+dir, "PATH="+filepath.Dir(kit.Gorun())+":/usr/sbin:"+os.Getenv("PATH")))
	for _, daemon := range []string{"slurmctld -D", "slurmd -D -N n1", "slurmd -D -N n2"} {
		command := exec.Command(host[0], slices.Concat(host[1:], strings.Fields(daemon))...)
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			defer time.AfterFunc(10*time.Second, func() { _ = command.Process.Kill() }).Stop()
			_ = command.Process.Signal(syscall.SIGTERM)
			_ = command.Wait()
		})
	}
	await(t, "2 idle\n", append(host, "sinfo", "-h", "-o", "%D %t")...)
	lines := succeed(t, append(host, "srun", "-N", "2", "gorun", "-n", "2", "sh", "-c", "echo $RANK/$WORLD_SIZE $SLURMD_NODENAME")...)
	if got := strings.Join(slices.Sorted(strings.Lines(lines)), ""); got != "0/4 n1\n1/4 n1\n2/4 n2\n3/4 n2\n" {
		t.Errorf("%q", got)
	}
	if output := kit.Run(nil, append(host, "srun", "-N", "2", "-n", "4", "gorun", "true")...); output.Status != 2 || !strings.Contains(output.Stderr, "--ntasks-per-node=1") {
		t.Errorf("two launchers a node: %+v", output)
	}
	succeed(t, append(host, "sbatch", "--wait", "--output", dir+"/out", kit.Path("examples/slurm.sbatch"), "combined", "--steps", "3")...)
	if text, _ := os.ReadFile(dir + "/out"); !strings.Contains(string(text), "3 steps, verified") {
		t.Errorf("the example: %s", text)
	}
}

func TestNewerMPIs(t *testing.T) {
	build := func(t *testing.T, variable string) string {
		prefix, program := os.Getenv(variable), filepath.Join(t.TempDir(), "allreduce")
		if prefix == "" {
			t.Skip("needs its prefix in " + variable)
		}
		succeed(t, "cc", "-I"+prefix+"/include", "-o", program, kit.Path("tests/peers/testdata/allreduce.c"), "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-lmpi")
		return program
	}
	t.Run("MPICH 5 runs inside a PMIx job", func(t *testing.T) {
		output := kit.Run([]string{"PMIX_NAMESPACE=slurm.pmix.7.0", "PMIX_RANK=0"}, append(newHost(t, "alone"), kit.Gorun(), "-np", "4", build(t, "MPICH_5"))...)
		if output.Status != 0 || !strings.Contains(output.Stdout, "size=4 sum=6\n") {
			t.Errorf("%+v", output)
		}
	})
	t.Run("Open MPI 5 never passes as jobs of one rank", func(t *testing.T) {
		program, alone := build(t, "OPEN_MPI_5"), append(newHost(t, "alone"), kit.Gorun(), "-np", "2")
		for _, command := range [][]string{{program}, {"sh", "-c", program}} {
			if output := kit.Run(nil, slices.Concat(alone, command)...); output.Status == 0 || output.Stdout != "" || !strings.Contains(output.Stderr, "mpirun") {
				t.Errorf("%q: %+v", command, output)
			}
		}
	})
}
