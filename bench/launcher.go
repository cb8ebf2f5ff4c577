package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/tests/kit"
)

const hydra = "mpiexec.hydra"

// wallClock measures a command in milliseconds. Its output is thrown away.
func wallClock(argv ...string) func() float64 {
	return func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		began := time.Now()
		must(0, exec.CommandContext(ctx, argv[0], argv[1:]...).Run())
		return time.Since(began).Seconds() * 1e3
	}
}

// afterCrash measures the milliseconds from a rank's crash to the launcher's exit.
func afterCrash(launcher string) func() float64 {
	return func() float64 {
		output := kit.Run(nil, launcher, "-n", "8", "sh", "-c", `[ $PMI_RANK = 2 ] || exec sleep 20; sleep 0.1; echo at=$(date +%s.%N); kill -SEGV $$`)
		return (float64(time.Now().UnixNano())/1e9 - output.Figures("at")[0]) * 1e3
	}
}

func launcherSpeed(string) {
	if _, err := exec.LookPath(hydra); err != nil {
		show("skipped", "it needs MPICH's %s", hydra)
		return
	}
	for _, c := range []struct {
		ranks string
		limit float64
	}{{"8", 2.5}, {"64", 1.25}, {"256", 1.25}} {
		ms := race(21, wallClock(kit.Gorun(), "-n", c.ranks, "/bin/true"), wallClock(hydra, "-n", c.ranks, "/bin/true"))
		show("start and reap "+c.ranks+" ranks", "%.1f ms; hydra %.1f; %.2f× %s", ms[0], ms[1], ms[0]/ms[1], against(fmt.Sprintf("at most %g×", c.limit), ms[0] <= c.limit*ms[1]))
	}
	if _, err := exec.LookPath("torchrun"); err == nil {
		ms := race(5, wallClock(kit.Gorun(), "-n", "8", "/bin/true"), wallClock("torchrun", "--master-addr", "127.0.0.1", "--nproc-per-node", "8", "--no-python", "/bin/true"))
		show("the same 8 beside torchrun", "%.1f ms; torchrun %.0f; %.0f× faster %s", ms[0], ms[1], ms[1]/ms[0], against("at least 80×", ms[1] >= 80*ms[0]))
	}
	ms := race(21, afterCrash(kit.Gorun()), afterCrash(hydra))
	show("a rank's crash to the job's exit", "%.1f ms; hydra %.1f %s", ms[0], ms[1], against("at most 2×", ms[0] <= 2*ms[1]))

	const megabytes = 4 * 25
	lines := must(os.CreateTemp("", "gorun-bench-"))
	defer os.Remove(lines.Name())
	must(lines.WriteString(strings.Repeat(strings.Repeat("x", 99)+"\n", 250_000)))
	must(0, lines.Close())
	ms = race(5, wallClock(kit.Gorun(), "-n", "4", "--tag-output", "cat", lines.Name()), wallClock(hydra, "-n", "4", "-prepend-rank", "cat", lines.Name()))
	show("output with prefixes, lines of 100 bytes", "%.0f MB/s; hydra %.0f %s", megabytes*1e3/ms[0], megabytes*1e3/ms[1], against("at least 3×", ms[1] >= 3*ms[0]))

	// The last rank reads the peak memory of its supervisor and of gorun.
	peaks := figures(kit.Run(nil, kit.Gorun(), "-n", "256", "sh", "-c", `sleep 1; [ $RANK != 255 ] ||
		sed -En 's/^VmHWM:\s+/peak=/p' /proc/$PPID/status /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/status`), "peak")
	together := (peaks[0] + peaks[1]) / 1024
	show("peak RSS of gorun and its supervisor, 256 ranks", "%.1f MiB %s", together, against("under 50", together < 50))
}

// rendezvousScale has simulated nodes of 8 ranks join, and their ranks meet at a barrier and a gather, on loopback.
func rendezvousScale(string) {
	for _, nodes := range []int{128, 256, 512} {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		secret := rendezvous.NewSecret()
		server := must(rendezvous.Listen("127.0.0.1:0", secret))
		dial := func(rank, size int) *rendezvous.Client {
			return must(rendezvous.Dial(ctx, rendezvous.Member{Address: server.Address(), Secret: secret, Rank: rank, Size: size}))
		}
		began := time.Now()
		var all sync.WaitGroup
		for index := range nodes {
			all.Go(func() {
				node := must(dial(0, 1).Join(rendezvous.Application{
					Terms: rendezvous.Terms{MinNodes: nodes, MaxNodes: nodes}, Host: must(os.Hostname()), Ranks: 8, NodeRank: index, Hosting: index == 0, JoinTimeout: time.Minute,
				}, func(string) {}))
				defer node.Close()
				round := must(node.Next(ctx, 1, nil))
				var ranks sync.WaitGroup
				for local := range 8 {
					ranks.Go(func() {
						client := dial(8*round.Node+local, 8*nodes)
						defer client.Close()
						must(0, client.Barrier(ctx, "barrier"))
						must(client.Gather(ctx, "gather", make([]byte, 256)))
					})
				}
				ranks.Wait()
				must(node.Next(ctx, 1, nil))
			})
		}
		all.Wait()
		took := time.Since(began).Seconds()
		server.Close()
		cancel()
		show(fmt.Sprintf("join, barrier and gather, %d nodes of 8 ranks", nodes), "%.2f s %s", took, against("under 2", took < 2))
	}
}
