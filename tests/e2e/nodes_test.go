package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

// In these tests a node is one gorun, and the nodes meet on loopback.

// freePort returns a port that nothing else will be given until the test ends.
func freePort(t *testing.T) string {
	t.Helper()

	port, reservation, err := launcher.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reservation.Close() })
	return strconv.Itoa(port)
}

// static returns the flags that both nodes of a static rendezvous are given, followed by further flags.
func static(t *testing.T, flags ...string) []string {
	return append([]string{"--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", freePort(t)}, flags...)
}

// asNode returns one node's own arguments.
func asNode(nodeRank, ranks int, command ...string) []string {
	return append([]string{"--node-rank", strconv.Itoa(nodeRank), "-n", strconv.Itoa(ranks)}, command...)
}

// runNodes runs one gorun for each node's arguments, which follow the common ones.
func runNodes(t *testing.T, common []string, nodes ...[]string) []kit.Output {
	return runTogether(t, append([]string{kit.Gorun()}, common...), nodes...)
}

// runTogether runs the command once with each node's arguments. Node 0 starts last, so that the others must retry.
func runTogether(t *testing.T, command []string, nodes ...[]string) []kit.Output {
	env := []string{"GORUN_TOKEN=", "XDG_CONFIG_HOME=" + t.TempDir()}
	outputs := make([]kit.Output, len(nodes))

	var running sync.WaitGroup
	for i, args := range nodes {
		running.Go(func() {
			if i == 0 {
				time.Sleep(300 * time.Millisecond)
			}
			outputs[i] = kit.Run(env, slices.Concat(command, args)...)
		})
	}
	running.Wait()
	return outputs
}

// expectAll checks that every node exited with the status, and has the text on its standard error.
func expectAll(t *testing.T, outputs []kit.Output, status int, onStderr string) {
	t.Helper()

	for node, output := range outputs {
		if output.Status != status || !strings.Contains(output.Stderr, onStderr) {
			t.Errorf("node %d: want status %d and %q: %+v", node, status, onStderr, output)
		}
	}
}

// sortedLines returns the standard output of all the nodes, with its lines sorted.
func sortedLines(outputs []kit.Output) string {
	var lines []string
	for _, output := range outputs {
		lines = slices.AppendSeq(lines, strings.Lines(output.Stdout))
	}

	slices.Sort(lines)
	return strings.Join(lines, "")
}

var printPlace = []string{"sh", "-c", "echo $RANK/$WORLD_SIZE $GROUP_RANK $MASTER_ADDR"}

// [pytorch#85300, verl#2550]
func TestNodesMeetInAnyOrderWithDifferentRankCounts(t *testing.T) {
	t.Parallel()

	outputs := runNodes(t, static(t), asNode(0, 1, printPlace...), asNode(1, 2, printPlace...))
	expectAll(t, outputs, 0, "")
	if sortedLines(outputs) != "0/3 0 127.0.0.1\n1/3 1 127.0.0.1\n2/3 1 127.0.0.1\n" {
		t.Errorf("%+v", outputs)
	}
}

func TestNodesMeetOverIPv6(t *testing.T) {
	t.Parallel()

	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("needs IPv6 on loopback")
	}
	listener.Close()

	outputs := runNodes(t, []string{"--nnodes", "2", "--rdzv-endpoint", "[::1]:" + freePort(t)}, printPlace, printPlace)
	expectAll(t, outputs, 0, "")
	if sortedLines(outputs) != "0/2 0 ::1\n1/2 1 ::1\n" {
		t.Errorf("%+v", outputs)
	}
}

// [DeepSpeed#1722] The other ranks fail too when they are ended, but theirs is not the job's status.
func TestEveryNodeExitsWithTheFirstFailure(t *testing.T) {
	t.Parallel()

	program := []string{"sh", "-c", `
		trap 'exit 9' TERM
		if [ $RANK = 3 ]; then sleep 0.2; echo it broke >&2; exit 7; fi
		sleep 600 & wait`}

	outputs := runNodes(t, static(t), asNode(0, 2, program...), asNode(1, 2, program...))
	expectAll(t, outputs, 7, "rank 3 on ")
	expectAll(t, outputs, 7, "| it broke")
}

func TestOnlyTheOtherNodesAreToldOfAClosedPipe(t *testing.T) {
	t.Parallel()

	piped := []string{"bash", "-o", "pipefail", "-c", `"$@" | head -1`, "bash", kit.Gorun(), "--timeout", "1m"}
	outputs := runTogether(t, append(piped, static(t)...),
		asNode(0, 2, "sh", "-c", "yes"),
		asNode(1, 2, "sh", "-c", "sleep 600"))

	expectOutput(t, outputs[1], 141, "the job's output was closed on ")
	expectOutput(t, outputs[0], 141)
	if strings.Contains(outputs[0].Stderr, "closed") {
		t.Errorf("the node whose pipe closed is not silent: %s", outputs[0].Stderr)
	}
}

// [pytorch#135712, #147064] The nodes take turns to fail, so neither uses up the limit alone.
func TestRestartsAreJobWide(t *testing.T) {
	t.Parallel()

	// Rank 1 fails the first attempt, and rank 0 the second, each after both ranks have printed.
	const script = `
		attempt=$TORCHELASTIC_RESTART_COUNT
		echo $attempt
		touch "$0/$attempt.$RANK"
		until [ -e "$0/$attempt.$((1 - RANK))" ]; do sleep 0.02; done
		[ $attempt = 2 ] || [ $attempt = $RANK ]`

	run := func(maxRestarts string) []kit.Output {
		program := []string{"sh", "-c", script, t.TempDir()}
		flags := static(t, "--max-restarts", maxRestarts)
		return runNodes(t, flags, asNode(0, 1, program...), asNode(1, 1, program...))
	}

	outputs := run("2")
	expectAll(t, outputs, 0, "starting attempt 3")
	if sortedLines(outputs) != "0\n0\n1\n1\n2\n2\n" {
		t.Errorf("%+v", outputs)
	}

	expectAll(t, run("1"), 1, "rank 0 on ")
}

func TestNodesWithDifferentFlagsAreRefused(t *testing.T) {
	t.Parallel()

	outputs := runNodes(t, static(t), asNode(0, 1, "true"), asNode(1, 1, "--max-restarts", "3", "true"))
	expectAll(t, outputs, 2, `--max-restarts is "3" there and "0"`)
}

func TestANodeWithAnotherTokenIsRefused(t *testing.T) {
	t.Parallel()

	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("another\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}

	outputs := runNodes(t, static(t),
		asNode(0, 1, "--rdzv-conf", "join_timeout=2", "true"),
		asNode(1, 1, "--token-file", token, "true"))
	expectOutput(t, outputs[0], 124, "waiting for node 1 of 2")
	expectOutput(t, outputs[1], 2, "give every node the same GORUN_TOKEN")
}

func TestAWorkloadRunsAcrossNodes(t *testing.T) {
	t.Parallel()

	job := []string{"combined", "--device", "cpu", "--interposer", "optimized", "--duration", "100ms", "--json"}
	outputs := runNodes(t, static(t), asNode(0, 1, job...), asNode(1, 2, job...))

	result := resultOf(t, outputs[0])
	if result.WorldSize != 3 || len(result.Cases[0].Ranks) != 3 {
		t.Errorf("want 3 ranks: %+v", result)
	}
	if outputs[1] != (kit.Output{}) {
		t.Errorf("want node 1 to succeed in silence: %+v", outputs[1])
	}
}

func TestCollectivesAndTracesCrossNodes(t *testing.T) {
	t.Parallel()
	const cases = 10

	dir := filepath.Join(t.TempDir(), "trace")
	job := []string{
		"collectives", "--device", "cpu", "--min-bytes", "1k", "--max-bytes", "1k", "--calls", "1",
		"--json", "--trace", dir,
	}
	outputs := runNodes(t, static(t), asNode(0, 1, job...), asNode(1, 2, job...))
	expectAll(t, outputs, 0, "")

	result := resultOf(t, outputs[0])
	traces, _ := filepath.Glob(dir + "/*/rank-2.json")
	if len(result.Cases) != cases || len(traces) != cases {
		t.Errorf("%d cases, and %d traces of the last rank; want %d of each", len(result.Cases), len(traces), cases)
	}
}

func TestAnElasticJobFollowsItsNodes(t *testing.T) {
	t.Setenv("GORUN_TOKEN", "elastic")

	// To the other node, a stopped one looks like a network partition.
	t.Run("SIGSTOP", func(t *testing.T) { checkElasticJob(t, syscall.SIGSTOP, "lost node 1") })
	t.Run("SIGTERM", func(t *testing.T) { checkElasticJob(t, syscall.SIGTERM, "was stopped by SIGTERM") })
}

// checkElasticJob has a second node join a job, and then leave it by a signal.
func checkElasticJob(t *testing.T, signal syscall.Signal, cause string) {
	// Rank 0 logs each attempt's world size. The third attempt succeeds.
	const script = `
		[ $RANK = 0 ] && printf $WORLD_SIZE >> "$0"
		[ $TORCHELASTIC_RESTART_COUNT = 2 ] || sleep 600`

	log := filepath.Join(t.TempDir(), "log")
	args := []string{
		"--nnodes", "1:2", "--max-restarts", "1",
		"--rdzv-endpoint", "127.0.0.1:" + freePort(t), "--rdzv-conf", "last_call_timeout=0",
		"sh", "-c", script, log,
	}

	first := startGorun(t, args...)
	awaitContent(t, log, "1")
	second := startGorun(t, args...)
	awaitContent(t, log, "12")
	second.signal(t, signal)
	awaitContent(t, log, "121")

	if status := first.exitStatus(); status != 0 || !strings.Contains(first.stderr.String(), cause) {
		t.Errorf("want status 0 and %q; got %d: %s", cause, status, &first.stderr)
	}

	_ = second.Process.Signal(syscall.SIGCONT) // it may have ended already
	if second.exitStatus() == 0 {
		t.Error("the node that left succeeded")
	}
}
