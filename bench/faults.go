package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

// faultBounds measures how long a job takes to end after a fault.
func faultBounds(device) {
	const runs = 10

	worst := slices.Max(interleave(runs, killToCleanUp)[0])
	show("SIGKILL of gorun to the end of 64 setsid children", "%.3f s %s", worst, target("under 1", worst < 1))

	seconds := silenceToExit()
	show("a node's falling silent to its peer's exit", "%.1f s %s", seconds, target("under 10", seconds < 10))
}

// runningJob is a gorun in the background.
type runningJob struct {
	*exec.Cmd
	stdout *bufio.Scanner
}

func startJob(args ...string) runningJob {
	command := exec.Command(kit.Gorun(), append([]string{"--timeout", "1m"}, args...)...)
	command.Env = append(os.Environ(), "GORUN_TOKEN=bench")

	stdout := bufio.NewScanner(must(command.StdoutPipe()))
	check(command.Start())
	return runningJob{Cmd: command, stdout: stdout}
}

// readLine waits for the next line that a rank prints.
func (j runningJob) readLine() string {
	if !j.stdout.Scan() {
		check(fmt.Errorf("%s ended before its ranks had printed", j))
	}
	return j.stdout.Text()
}

// killToCleanUp returns the seconds from a SIGKILL of gorun until the ranks' children are gone, though each has left
// its rank's session.
func killToCleanUp() float64 {
	const ranks, giveUpAfter = 64, 10 * time.Second

	job := startJob("-n", strconv.Itoa(ranks), "sh", "-c", "setsid sleep 60 & echo $!; wait")
	var children []int
	for range ranks {
		children = append(children, must(strconv.Atoi(job.readLine())))
	}

	began := time.Now()
	check(job.Process.Kill())
	for slices.ContainsFunc(children, isAlive) && time.Since(began) < giveUpAfter {
		time.Sleep(time.Millisecond)
	}
	took := time.Since(began)

	_ = job.Wait() // it was killed
	return took.Seconds()
}

func isAlive(pid int) bool {
	return syscall.Kill(pid, 0) == nil
}

// silenceToExit returns the seconds from a SIGSTOP of one node's gorun until the other node's gives up on it.
func silenceToExit() float64 {
	port, reservation, err := launcher.ReservePort()
	check(err)
	defer reservation.Close()

	startNode := func(nodeRank string) runningJob {
		return startJob("--nnodes", "2", "--node-rank", nodeRank, "--master-addr", "127.0.0.1",
			"--master-port", strconv.Itoa(port), "sh", "-c", "echo up; exec sleep 60")
	}
	silent, watching := startNode("1"), startNode("0")
	watching.readLine()

	began := time.Now()
	check(silent.Process.Signal(syscall.SIGSTOP))
	err = watching.Wait()
	took := time.Since(began)

	_ = silent.Process.Kill()
	_ = silent.Wait() // it was killed
	if err == nil {
		check(errors.New("a job succeeded after losing a node"))
	}
	return took.Seconds()
}
