package e2e

import (
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/tests/kit"
)

// talker prints for several times the --hang-timeout of these tests.
const talker = `for i in $(seq 50); do echo $i; sleep 0.1; done`

func TestOneRanksOutputKeepsEveryNodeAlive(t *testing.T) {
	t.Parallel()

	done := filepath.Join(t.TempDir(), "done")
	script := `if [ $RANK = 3 ]; then ` + talker + `; touch "$0"; fi; until [ -e "$0" ]; do sleep 0.1; done`
	command := []string{"sh", "-c", script, done}

	outputs := runNodes(t, static(t, "--hang-timeout", "2s"), asNode(0, 2, command...), asNode(1, 2, command...))
	expectAll(t, outputs, 0, "")
}

func TestAHangIsFoundAfterTheFirstNodeHasFinished(t *testing.T) {
	t.Parallel()

	command := []string{"sh", "-c", `[ $RANK -lt 2 ] || kill -STOP $$`}

	outputs := runNodes(t, static(t, "--hang-timeout", "2s"), asNode(0, 2, command...), asNode(1, 1, command...))
	expectAll(t, outputs, failure.StatusTimeout, "--hang-timeout of 2s\n  rank 2 is stopped (SIGSTOP)")
	expectAll(t, outputs, failure.StatusTimeout, "\n  ranks 0-1 have exited")
}

func TestAWorkloadsHangIsExplainedAcrossNodes(t *testing.T) {
	t.Parallel()

	common := static(t, "--hang-timeout", "4s", "--device", "cpu", "--straggle", "2:1m")

	outputs := runNodes(t, common, asNode(0, 2, "allreduce"), asNode(1, 1, "allreduce"))
	expectAll(t, outputs, failure.StatusTimeout, "of 4s\n  rank 2 is in a step of case ")
	expectAll(t, outputs, failure.StatusTimeout, "\n  ranks 0-1 wait in collective.")
	expectAll(t, outputs, failure.StatusTimeout, "\n  collectives begun: ")
}

func TestStacksFindsAJobByNameAndLeavesItRunning(t *testing.T) {
	t.Parallel()

	const script = `[ $RANK != 1 ] || kill -STOP $$; exec sleep 600`

	first := startGorun(t, "-n", "3", "--job-name", "first", "sh", "-c", script)
	env := []string{"GORUN_TMPDIR=" + first.tmp}

	stacks := func(args ...string) kit.Output {
		return kit.Run(env, append([]string{kit.Gorun(), "stacks"}, args...)...)
	}

	eventually(t, "the stopped rank is named", func() bool {
		return strings.Contains(stacks().Stdout, "3 ranks):\n  rank 1 is stopped (SIGSTOP)")
	})

	second := newGorun(t, "sleep", "600")
	second.Env = append(second.Env, env...)
	second.start(t)

	eventually(t, "a job is named after its program", func() bool { return stacks("sleep").Status == 0 })
	expectOutput(t, stacks(), failure.StatusUsage, "several jobs are running", "first (pid ", "sleep (pid ")
	expectOutput(t, stacks("third"), failure.StatusUsage, `no job here is called "third"`)

	type report struct {
		Schema int
		Ranks  []struct{ State string }
	}

	byPID := decodeStdout[report](t, stacks("--json", strconv.Itoa(first.Process.Pid)))
	if byPID.Schema != 1 || len(byPID.Ranks) != 3 || byPID.Ranks[1].State != "stopped" || byPID.Ranks[0].State != "" {
		t.Errorf("%+v", byPID)
	}

	for _, job := range []*background{second, first} {
		job.signal(t, syscall.SIGTERM)
		job.expectEnd(t, 128+int(syscall.SIGTERM))
	}

	expectOutput(t, stacks(), failure.StatusUsage, "no job of yours is running here")
}
