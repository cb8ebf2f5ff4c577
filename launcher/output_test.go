package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestLongLinesAreNeverMixed(t *testing.T) {
	job, output := start(t, shellPlan(8, `
		half=$(head -c 5000 /dev/zero | tr '\0' $RANK)
		for i in $(seq 100); do
			printf $half; echo $half
			{ printf $half; echo $half; } >&2
		done`))
	mustSucceed(t, job)

	lines := 0

	for line := range strings.Lines(output.String()) {
		lines++

		if line != strings.Repeat(line[:1], 10000)+"\n" {
			t.Fatalf("line %d is torn", lines)
		}
	}

	if want := 8 * 2 * 100; lines != want {
		t.Errorf("%d lines, want %d", lines, want)
	}
}

func TestAPromptIsShownBeforeItsLineEnds(t *testing.T) {
	stdout, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()

	plan := shellPlan(2, fmt.Sprintf(`
		if [ $RANK = 0 ]; then printf 'name? '; fi
		for i in $(seq 2000); do
			[ -s %q ] && break
			sleep 0.01
		done
		if [ $RANK = 1 ]; then echo seen; fi`, stdout.Name()))
	mustSucceed(t, startWith(t, plan, Files{Stdout: stdout}))

	text, _ := os.ReadFile(stdout.Name())
	if want := "name? \nseen\n"; string(text) != want {
		t.Errorf("the output is %q, want %q", text, want)
	}
}

// newPipeConsole returns both ends of a pipe. Until the test reads from it, it is a stuck console.
func newPipeConsole(t *testing.T) (reader, writer *os.File) {
	t.Helper()

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})

	return reader, writer
}

// logStdout gives each process a log file, and returns a check that every file ends with the text.
func logStdout(t *testing.T, plan Plan) (allEndWith func(text string) bool) {
	dir := t.TempDir()
	for i := range plan.Specs {
		plan.Specs[i].Stdout.File = filepath.Join(dir, strconv.Itoa(i))
	}

	return func(text string) bool {
		for _, spec := range plan.Specs {
			if log, _ := os.ReadFile(spec.Stdout.File); !strings.HasSuffix(string(log), text) {
				return false
			}
		}

		return true
	}
}

// fillsItsPipe writes 60 kB, which a process can do without a reader. A few such fill the console and its queue.
const fillsItsPipe = "seq 12000; echo LAST"

func TestLogsAreCompleteWhileTheConsoleIsStillStuck(t *testing.T) {
	_, stuck := newPipeConsole(t)
	plan := shellPlan(16, fillsItsPipe)
	logsEndWith := logStdout(t, plan)

	job := startWith(t, plan, Files{Stdout: stuck})
	waitUntil(t, "the logs are complete", func() bool { return logsEndWith("12000\nLAST\n") })

	if isClosed(job.Done()) {
		t.Error("the job did not wait for its reader, though nobody stopped it")
	}
}

func TestAStuckConsoleDoesNotDelayAShutdownOrCutItsLogs(t *testing.T) {
	const ranks = 8

	_, stuck := newPipeConsole(t)
	dir := t.TempDir()
	plan := shellPlan(ranks, fmt.Sprintf(`
		trap 'seq 100000; echo SAVED; exit' TERM
		%s
		sleep 600 &
		: >%q/$RANK
		wait`, fillsItsPipe, dir))
	logsEndWith := logStdout(t, plan)

	job := startWith(t, plan, Files{Stdout: stuck})
	waitForFiles(t, dir, ranks)
	job.Stop(syscall.SIGTERM)
	mustSucceed(t, job)

	if !logsEndWith("100000\nSAVED\n") {
		t.Error("a log lacks what its rank wrote while it shut down")
	}
}

func TestAClosedConsoleIsNoFailureOfARank(t *testing.T) {
	for _, ranks := range []int{1, 2} {
		for _, script := range []string{"exec yes", "yes; exit $?"} {
			reader, console := newPipeConsole(t)
			reader.Close()

			outcome := startWith(t, shellPlan(ranks, script), Files{Stdout: console}).Wait()
			if !outcome.OutputClosed || outcome.Failure != nil {
				t.Errorf("%d ranks of %q: %+v", ranks, script, outcome)
			}
		}
	}
}

func TestSIGPIPEFromAnotherPipeIsAFailure(t *testing.T) {
	_, console := newPipeConsole(t)

	outcome := startWith(t, shellPlan(1, "kill -PIPE $$"), Files{Stdout: console}).Wait()
	if outcome.OutputClosed || outcome.Failure == nil {
		t.Errorf("%+v", outcome)
	}
}
