package e2e

import (
	"encoding/json"
	"fmt"
	"math"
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

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

func freePort(t *testing.T) string {
	t.Helper()
	port, reservation, err := launcher.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reservation.Close() })
	return strconv.Itoa(port)
}

// runNodes runs one gorun for each list of arguments, after those that are common.
func runNodes(t *testing.T, common []string, nodes ...[]string) []kit.Output {
	return runTogether(t, append([]string{kit.Gorun()}, common...), nodes...)
}

// runTogether runs the command once with each list of further arguments. Node 0 starts last.
func runTogether(t *testing.T, command []string, nodes ...[]string) []kit.Output {
	outputs, env := make([]kit.Output, len(nodes)), []string{"GORUN_TOKEN=", "XDG_CONFIG_HOME=" + t.TempDir()}
	var running sync.WaitGroup
	for i, own := range nodes {
		running.Go(func() {
			if i == 0 {
				time.Sleep(300 * time.Millisecond)
			}
			outputs[i] = kit.Run(env, slices.Concat(command, own)...)
		})
	}
	running.Wait()
	return outputs
}

func static(t *testing.T, flags ...string) []string {
	return append([]string{"--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", freePort(t)}, flags...)
}

func asNode(rank, ranks int, command ...string) []string {
	return append([]string{"--node-rank", strconv.Itoa(rank), "-n", strconv.Itoa(ranks)}, command...)
}

func expectAll(t *testing.T, outputs []kit.Output, status int, onStderr string) {
	t.Helper()
	for node, output := range outputs {
		if output.Status != status || !strings.Contains(output.Stderr, onStderr) {
			t.Errorf("node %d: want status %d and %q: %+v", node, status, onStderr, output)
		}
	}
}

func sortedLines(outputs []kit.Output) string {
	return strings.Join(slices.Sorted(strings.Lines(outputs[0].Stdout+outputs[1].Stdout)), "")
}

// [pytorch#85300, verl#2550]
func TestNodesMeetInAnyOrderWithDifferentRankCounts(t *testing.T) {
	t.Parallel()
	show := []string{"sh", "-c", "echo $RANK/$WORLD_SIZE $GROUP_RANK $MASTER_ADDR"}
	outputs := runNodes(t, static(t), asNode(0, 1, show...), asNode(1, 2, show...))
	if expectAll(t, outputs, 0, ""); sortedLines(outputs) != "0/3 0 127.0.0.1\n1/3 1 127.0.0.1\n2/3 1 127.0.0.1\n" {
		t.Errorf("%+v", outputs)
	}
	if listener, err := net.Listen("tcp", "[::1]:0"); err == nil {
		listener.Close()
		outputs = runNodes(t, []string{"--nnodes", "2", "--rdzv-endpoint", "[::1]:" + freePort(t)}, show, show)
		if sortedLines(outputs) != "0/2 0 ::1\n1/2 1 ::1\n" {
			t.Errorf("%+v", outputs)
		}
	}
}

// [DeepSpeed#1722]
func TestEveryNodeExitsWithTheFirstFailure(t *testing.T) {
	t.Parallel()
	script := []string{"sh", "-c", `trap 'exit 9' TERM; if [ $RANK = 3 ]; then sleep 0.2; echo it broke >&2; exit 7; fi; sleep 600 & wait`}
	outputs := runNodes(t, static(t), asNode(0, 2, script...), asNode(1, 2, script...))
	expectAll(t, outputs, 7, "rank 3 on ")
	expectAll(t, outputs, 7, "| it broke")
}

func TestOnlyTheOtherNodesAreToldOfAClosedPipe(t *testing.T) {
	t.Parallel()
	piped := []string{"bash", "-o", "pipefail", "-c", `"$@" | head -1`, "bash", kit.Gorun(), "--timeout", "1m"}
	outputs := runTogether(t, append(piped, static(t)...), asNode(0, 2, "sh", "-c", "yes"), asNode(1, 2, "sh", "-c", "sleep 600"))
	expectAll(t, outputs[1:], 141, "the job's output was closed on ")
	if first := outputs[0]; first.Status != 141 || strings.Contains(first.Stderr, "closed") {
		t.Errorf("%+v", first)
	}
}

// [pytorch#135712, #147064] The nodes take turns to fail, so neither alone uses the limit up.
func TestRestartsAreJobWide(t *testing.T) {
	t.Parallel()
	script := []string{"sh", "-c", `n=$TORCHELASTIC_RESTART_COUNT; echo $n; sleep 0.3; [ $n = 2 -o $((n % 2)) = $RANK ]`}
	outputs := runNodes(t, static(t, "--max-restarts", "2"), asNode(0, 1, script...), asNode(1, 1, script...))
	if expectAll(t, outputs, 0, "starting attempt 3"); sortedLines(outputs) != "0\n0\n1\n1\n2\n2\n" {
		t.Errorf("%+v", outputs)
	}
	expectAll(t, runNodes(t, static(t, "--max-restarts", "1"), asNode(0, 1, script...), asNode(1, 1, script...)), 1, "rank 0 on ")
}

func TestNodesThatDisagreeAreRefused(t *testing.T) {
	t.Parallel()
	expectAll(t, runNodes(t, static(t), asNode(0, 1, "true"), asNode(1, 1, "--max-restarts", "3", "true")), 2, `--max-restarts is "3" there and "0"`)
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("another\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	outputs := runNodes(t, static(t), asNode(0, 1, "--rdzv-conf", "join_timeout=2", "true"), asNode(1, 1, "--token-file", token, "true"))
	expectAll(t, outputs[:1], 124, "waiting for node 1 of 2")
	expectAll(t, outputs[1:], 2, "give every node the same GORUN_TOKEN")
}

func TestAWorkloadRunsAcrossNodes(t *testing.T) {
	t.Parallel()
	job := []string{"combined", "--device", "cpu", "--interposer", "optimized", "--duration", "100ms", "--json"}
	outputs := runNodes(t, static(t), asNode(0, 1, job...), asNode(1, 2, job...))
	if result := resultOf(t, outputs[0]); result.WorldSize != 3 || len(result.Cases[0].Ranks) != 3 || outputs[1] != (kit.Output{}) {
		t.Errorf("%+v", outputs)
	}
}

func TestAnElasticJobFollowsItsNodes(t *testing.T) {
	t.Setenv("GORUN_TOKEN", "elastic")
	// To the other node a stopped one looks like a partition.
	for signal, cause := range map[syscall.Signal]string{syscall.SIGSTOP: "lost node 1", syscall.SIGTERM: "was stopped by SIGTERM"} {
		log := filepath.Join(t.TempDir(), "log")
		args := []string{
			"--nnodes", "1:2", "--max-restarts", "1", "--rdzv-endpoint", "127.0.0.1:" + freePort(t), "--rdzv-conf", "last_call_timeout=0", "sh", "-c",
			fmt.Sprintf(`[ $RANK = 0 ] && printf $WORLD_SIZE >> %q; [ $TORCHELASTIC_RESTART_COUNT = 2 ] || sleep 600`, log),
		}
		logged := func(want string) {
			eventually(t, "world sizes "+want, func() bool { text, _ := os.ReadFile(log); return string(text) == want })
		}
		first := startGorun(t, args...)
		logged("1")
		second := startGorun(t, args...)
		logged("12")
		_ = second.Process.Signal(signal)
		logged("121")
		if err := first.Wait(); err != nil || !strings.Contains(first.stderr.String(), cause) {
			t.Errorf("%v: %s", err, &first.stderr)
		}
		_ = second.Process.Signal(syscall.SIGCONT)
		if err := second.Wait(); err == nil {
			t.Errorf("the node that left after %v succeeded", signal)
		}
	}
}

// [pytorch#154849, #119856]
func TestSignalsReachEachRankOnceAndASuspendedJobGoesOn(t *testing.T) {
	dir := t.TempDir()
	b := startGorun(t, "-n", "2", "--max-restarts", "3", "sh", "-c", `cd "$0"; trap 'printf u >> log' USR1; trap 'sleep 0.$((RANK * 4)); printf t >> log; exit 1' TERM
		printf s >> log; while :; do sleep 0.02; done`, dir)
	logged := func(want string) {
		eventually(t, want, func() bool { text, _ := os.ReadFile(dir + "/log"); return string(text) == want })
	}
	logged("ss")
	_ = b.Process.Signal(syscall.SIGTSTP)
	eventually(t, "gorun and its ranks are stopped", func() bool {
		return !slices.ContainsFunc(b.processes("trap"), func(pid int) bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return !strings.Contains(string(stat), ") T ") && !strings.Contains(string(stat), ") D ") // D: in vfork, for a stopped child
		})
	})
	_ = b.Process.Signal(syscall.SIGCONT)
	_ = b.Process.Signal(syscall.SIGUSR1)
	logged("ssuu")
	_ = b.Process.Signal(syscall.SIGTERM)
	if _ = b.Wait(); b.ProcessState.ExitCode() != 143 {
		t.Errorf("exit status %d", b.ProcessState.ExitCode())
	}
	logged("ssuutt")
}

func TestASweepRunsAcrossNodes(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "shared")
	sweep := func(args ...string) []kit.Output {
		common := append([]string{"sweep", "--device", "cpu", "--json", "--out", dir}, static(t)...)
		return runNodes(t, common, asNode(0, 2, args...), asNode(1, 2, args...))
	}
	summaryOf := func(output kit.Output) (summary results.Summary) {
		if err := json.Unmarshal([]byte(output.Stdout), &summary); err != nil {
			t.Fatalf("%v: %+v", err, output)
		}
		return summary
	}
	// One variant dies on node 1 alone, while node 0's ranks wait for it in a collective.
	args := []string{"allreduce", "--steps", "20", "--interposer", "none,optimized," + kit.Saboteur("RANK=3", "CRASH=30")}
	outputs := sweep(append(args, "--rounds", "2")...)
	expectAll(t, outputs, 1, "rank 3 on")
	if s := summaryOf(outputs[0]); s.Nodes != 2 || len(s.Comparisons) != 1 || s.Failures[0].Trials != 2 || outputs[1].Stdout != "" {
		t.Errorf("%+v", outputs)
	}
	if s := summaryOf(sweep(append(args, "--rounds", "3", "--resume")...)[0]); s.Trials != 9 || len(s.Comparisons[0].RoundRatios) != 3 {
		t.Errorf("resumed: %+v", s)
	}
	if saved, err := archive.Load(dir); err != nil || len(saved.Trials[0].Result.Cases[0].Ranks) != 4 {
		t.Errorf("%v: %+v", err, saved)
	}

	dir = filepath.Join(t.TempDir(), "program")
	outputs = sweep("--rounds", "2", "--metric", `size=(\d+)`, "--", "sh", "-c", `[ $RANK = 0 ] && echo size=$WORLD_SIZE; echo rank $RANK`)
	log, _ := os.ReadFile(filepath.Join(dir, "node-1", "logs", "round001-cell000-variant1.log"))
	if expectAll(t, outputs, 0, ""); math.Abs(summaryOf(outputs[0]).Rows[0].Value-4) > 1e-9 || !strings.Contains(string(log), "rank 3") {
		t.Errorf("%+v, and node 1 logged %q", outputs, log)
	}
	outputs = runNodes(t, append([]string{"sweep", "allreduce", "--out", t.TempDir()}, static(t)...), asNode(0, 1), asNode(1, 1, "--rounds", "3"))
	expectAll(t, outputs, 2, "the sweep's rounds")
}

func TestASweepResumesWithNoSharedDirectory(t *testing.T) {
	t.Parallel()
	first, second := t.TempDir(), t.TempDir()
	for _, rest := range [][]string{{"--rounds", "2"}, {"--rounds", "3", "--resume"}} {
		node := func(index int, out string) []string {
			return asNode(index, 1, slices.Concat(rest, []string{"--out", out, "--", "true"})...)
		}
		expectAll(t, runNodes(t, append([]string{"sweep", "--device", "cpu"}, static(t)...), node(0, first), node(1, second)), 0, "")
	}
	if saved, err := archive.Load(first); err != nil || len(saved.Trials) != 6 {
		t.Errorf("%v: %+v", err, saved)
	}
}

func TestCollectivesAndTracesCrossNodes(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "trace")
	job := []string{"collectives", "--device", "cpu", "--min-bytes", "1k", "--max-bytes", "1k", "--calls", "1", "--json", "--trace", dir}
	outputs := runNodes(t, static(t), asNode(0, 1, job...), asNode(1, 2, job...))
	files, _ := filepath.Glob(dir + "/*/rank-2.json")
	if result := resultOf(t, outputs[0]); !result.Verified || len(result.Cases) != 10 || len(files) != 10 {
		t.Errorf("%+v", outputs)
	}
}

// [ompi#10586]
func TestAThousandLaunchesNeverHang(t *testing.T) {
	t.Parallel()
	succeed(t, nil, "sh", "-c", `seq 1000 | xargs -P 4 -I{} "$0" -n 2 --timeout 1m /bin/true`, kit.Gorun())
}
