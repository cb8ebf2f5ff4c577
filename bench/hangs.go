package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

const (
	hungNodes        = 2
	hungRanksPerNode = 128
	screenLines      = 24
)

// hungScript prints until every rank has started. Rank 200 then blocks in the way that its argument names.
const hungScript = `
import ctypes, os, signal, sys, time

def wait_for_peers():
    time.sleep(3600)

def next_batch(fault):
    if fault == "is stopped":
        os.kill(os.getpid(), signal.SIGSTOP)
    if fault == "holds the GIL":
        ctypes.PyDLL(None).pause()
    time.sleep(3600)

print(f"silent_from={time.time()}")
next_batch(sys.argv[1]) if os.environ["RANK"] == "200" else wait_for_peers()
`

// hangReports measures how long a hung job of 256 Python ranks takes from its --hang-timeout to its exit.
func hangReports(device) {
	python := kit.Python()
	if !isInstalled(python) {
		showAbsent("Python", "python3 on PATH, or PYTHON_EXEC")

		return
	}

	for _, fault := range []string{"sleeps", "holds the GIL", "is stopped"} {
		seconds, report := timeHangReport(python, fault)
		lines := strings.Count(report, "\n")

		show("a hang of 256 ranks on 2 nodes; one "+fault, "%.1f s %s, %d lines %s",
			seconds, target("under 10", seconds < 10), lines, target("a screen", lines <= screenLines))
	}
}

// timeHangReport includes the delay in noticing the hang, and the ranks' shutdown.
func timeHangReport(python, fault string) (seconds float64, report string) {
	// Starting 256 interpreters at once on a small machine is itself a long silence.
	const hangTimeout = 30 * time.Second

	port, reservation, err := launcher.ReservePort()
	check(err)

	defer reservation.Close()

	outputs := make([]kit.Output, hungNodes)

	var nodes sync.WaitGroup

	for node := range outputs {
		nodes.Go(func() {
			outputs[node] = kit.Run([]string{"GORUN_TOKEN=bench"}, kit.Gorun(),
				"--nnodes", strconv.Itoa(hungNodes), "--node-rank", strconv.Itoa(node),
				"--master-addr", "127.0.0.1", "--master-port", strconv.Itoa(port),
				"-n", strconv.Itoa(hungRanksPerNode), "--hang-timeout", hangTimeout.String(),
				python, "-c", hungScript, fault)
		})
	}

	nodes.Wait()

	endedAt := float64(time.Now().UnixNano()) / 1e9
	report = outputs[0].Stderr

	if _, rest, _ := strings.Cut(report, "\n"); !strings.HasPrefix(rest, "  rank 200 is ") {
		check(fmt.Errorf("the report does not begin with rank 200:\n%s", report))
	}

	var silentFrom float64
	for _, output := range outputs {
		silentFrom = max(silentFrom, slices.Max(must(output.Numbers("silent_from"))))
	}

	return endedAt - silentFrom - hangTimeout.Seconds(), report
}
