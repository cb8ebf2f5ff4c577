package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
	"github.com/gorun/gorun/tests/netlab"
)

const labNeeds = "root, iproute2 and OpenSSH's server"

// startLab builds a cluster of network namespaces. The caller removes it, unless an error does so first.
func startLab(hosts int) (lab *netlab.Lab, remove func()) {
	lab = must(netlab.Start(hosts))
	beforeExit = sync.OnceFunc(lab.Close)
	return lab, beforeExit
}

// hostsOverSSH measures a job of one rank on each of sixteen hosts, beside other launchers with the same ssh and sshd.
func hostsOverSSH(device) {
	const hosts, rounds = 16, 11

	if !netlab.IsAvailable() {
		showAbsent("the hosts", labNeeds)
		return
	}

	// The launchers run on node0, which is not one of the job's hosts.
	lab, remove := startLab(1 + hosts)
	defer remove()

	var names []string
	for host := range hosts {
		names = append(names, netlab.Name(1+host))
	}
	check(os.WriteFile(filepath.Join(lab.Dir, "sixteen"), []byte(strings.Join(names, "\n")+"\n"), 0o644))

	job := []string{"-hostfile", "sixteen", "-ppn", "1", "-n", strconv.Itoa(hosts), "/bin/true"}
	gorun := wallClock(lab.On(0, append([]string{kit.Gorun()}, job...)...)...)
	mpirunJob := []string{"--allow-run-as-root", "--hostfile", "sixteen", "--map-by", "ppr:1:node", "/bin/true"}
	openMPI5 := cmp.Or(os.Getenv("OPEN_MPI_5"), "/nonexistent") + "/bin/mpirun"
	bareLogins := []string{"-c", "for host in $(cat sixteen); do ssh $host /bin/true & done; wait"}

	for _, peer := range []struct {
		name, program, needs string
		args                 []string
		isTarget             bool
	}{
		{"Open MPI 4", "mpirun.openmpi", "mpirun.openmpi on PATH", mpirunJob, true},
		{"Open MPI 5", openMPI5, "its prefix in OPEN_MPI_5", mpirunJob, true},
		{"hydra", hydra, hydra + " on PATH", job, false},
		{"ssh alone", "sh", "sh", bareLogins, false},
	} {
		if !isInstalled(peer.program) {
			showAbsent(peer.name, peer.needs)
			continue
		}

		ms := medians(rounds, gorun, wallClock(lab.On(0, append([]string{peer.program}, peer.args...)...)...))

		verdict := ""
		if peer.isTarget {
			verdict = target("at most 1×", ms[0] <= ms[1])
		}
		show(fmt.Sprintf("start and reap %d hosts, beside %s", hosts, peer.name), "%.0f ms; %s %.0f; %.2f× %s",
			ms[0], peer.name, ms[1], ms[0]/ms[1], verdict)
	}
}

// rankOrder measures a real ring all-reduce across two racks with a slow link between them, in both orders.
func rankOrder(device) {
	const (
		uplinkRate = "200mbit"
		mebibytes  = 8
		rounds     = 5
	)

	python := kit.Python()
	if !netlab.IsAvailable() || kit.Run(nil, python, "-c", "import torch").Err() != nil {
		showAbsent("the racks", "PyTorch in PYTHON_EXEC, "+labNeeds)
		return
	}

	for _, hosts := range []int{4, 8} {
		lab, remove := startLab(hosts)
		check(lab.LimitUplink(uplinkRate))

		seconds := func(order string) float64 {
			return stats.Median(figures(must(lab.RingAllReduce(order, mebibytes, rounds)), "seconds"))
		}

		interleaved, ordered := seconds("given"), seconds("topology")
		speedUp := interleaved / ordered
		show(fmt.Sprintf("gloo all-reduce of %d MiB, %d hosts, %s/s link", mebibytes, hosts, uplinkRate),
			"topology order %.2f s; interleaved %.2f; %.2f× faster %s",
			ordered, interleaved, speedUp, target("at least 1.5×", speedUp >= 1.5))

		remove()
	}
}
