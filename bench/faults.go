package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

// started starts gorun, and returns once its ranks have printed so many lines.
func started(lines int, args ...string) (*exec.Cmd, *bufio.Scanner) {
	command := exec.Command(kit.Gorun(), append([]string{"--timeout", "1m"}, args...)...)
	command.Env = append(os.Environ(), "GORUN_TOKEN=bench")
	output := bufio.NewScanner(must(command.StdoutPipe()))
	must(0, command.Start())
	for range lines {
		output.Scan()
	}
	return command, output
}

// faultBounds measures how soon a fault has run its course. Each figure is the worst of its runs.
func faultBounds(string) {
	const ranks = 64
	var orphans []float64
	for range 10 {
		command, output := started(0, "-n", fmt.Sprint(ranks), "sh", "-c", "setsid sleep 60 & echo $!; wait")
		pids := make([]int, ranks)
		for i := range pids {
			output.Scan()
			must(fmt.Sscan(output.Text(), &pids[i]))
		}
		began := time.Now()
		must(0, command.Process.Kill())
		for slices.ContainsFunc(pids, func(pid int) bool { return syscall.Kill(pid, 0) == nil }) && time.Since(began) < 10*time.Second {
			time.Sleep(time.Millisecond)
		}
		orphans = append(orphans, time.Since(began).Seconds())
		_ = command.Wait() // it was killed
	}
	show("SIGKILL of gorun to the end of 64 setsid children", "%.3f s %s", slices.Max(orphans), against("under 1", slices.Max(orphans) < 1))

	port, reservation, err := launcher.ReservePort()
	defer must(reservation, err).Close()
	node := func(rank string) []string {
		return []string{"--nnodes", "2", "--node-rank", rank, "--master-addr", "127.0.0.1", "--master-port", fmt.Sprint(port), "sh", "-c", "echo up; exec sleep 60"}
	}
	silent, _ := started(0, node("1")...)
	watching, _ := started(1, node("0")...)
	began := time.Now()
	must(0, silent.Process.Signal(syscall.SIGSTOP))
	_ = watching.Wait() // it fails, having lost a node
	took := time.Since(began).Seconds()
	_, _ = silent.Process.Kill(), silent.Wait()
	show("a node's falling silent to its peer's exit", "%.1f s %s", took, against("under 10", took < 10))
}
