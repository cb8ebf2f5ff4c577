package launcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// withStandby returns files whose console is a new file, and the ID of the supervisor that stands by for them.
func withStandby(t *testing.T) (files Files, console *os.File, supervisor int) {
	t.Helper()

	console, err := os.Create(filepath.Join(t.TempDir(), "console"))
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { console.Close() })

	files = Files{Stdout: console, Stderr: console}
	files.Standby = NewStandby(files)
	<-files.Standby.started

	return files, console, files.Standby.supervisor.process.Pid
}

func expectReaped(t *testing.T, pid int) {
	t.Helper()

	if _, err := os.Stat(fmt.Sprint("/proc/", pid)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("process %d is still there: %v", pid, err)
	}
}

func TestOnlyTheFirstJobUsesAStandby(t *testing.T) {
	files, console, supervisor := withStandby(t)

	for range 2 {
		mustSucceed(t, startWith(t, shellPlan(1, "echo $PPID"), files))
	}

	files.Standby.Close()
	expectReaped(t, supervisor)

	printed, _ := os.ReadFile(console.Name())
	if parents := strings.Fields(string(printed)); len(parents) != 2 ||
		parents[0] != strconv.Itoa(supervisor) || parents[1] == parents[0] {
		t.Errorf("the jobs' supervisors were %q, and the standby is %d", parents, supervisor)
	}
}

func TestAJobWithAnotherConsoleLeavesTheStandbyUnused(t *testing.T) {
	files, console, supervisor := withStandby(t)

	var output bytes.Buffer

	files.Stdout = &output
	mustSucceed(t, startWith(t, shellPlan(1, "echo here"), files))

	files.Standby.Close()
	expectReaped(t, supervisor)

	if printed, _ := os.ReadFile(console.Name()); len(printed) > 0 || output.String() != "here\n" {
		t.Errorf("the standby's console has %q, and the job's has %q", printed, &output)
	}
}
