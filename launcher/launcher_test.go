package launcher

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if !SuperviseIfAsked() {
		m.Run()
	}
}

func shellPlan(ranks int, script string) Plan {
	plan := Plan{Env: os.Environ(), Grace: 20 * time.Second}
	for rank := range ranks {
		plan.Specs = append(plan.Specs, Spec{Rank: rank, Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{"RANK=" + strconv.Itoa(rank)}})
	}
	return plan
}

func start(t *testing.T, plan Plan) (*Job, *bytes.Buffer) {
	t.Helper()
	var output bytes.Buffer
	job, err := Start(plan, Files{Stdout: &output, Stderr: &output})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { job.Stop(syscall.SIGKILL); job.Wait() })
	return job, &output
}

func awaitFiles(t *testing.T, dir string, count int) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if files, _ := os.ReadDir(dir); len(files) >= count {
			return
		}
	}
	t.Fatalf("%s never had %d files", dir, count)
}

func TestTheFirstFailureIsTheOneNamed(t *testing.T) {
	job, _ := start(t, shellPlan(4, `trap 'exit 9' TERM; if [ $RANK = 2 ]; then sleep 0.1; printf 'a\n10%%\r90%%\n' >&2; exit 7; fi; sleep 600 & wait`))
	failure := job.Wait().Failure
	if failure == nil || failure.Rank != 2 || failure.ExitStatus() != 7 || !slices.Equal(failure.LastStderr, []string{"a", "90%"}) {
		t.Errorf("%+v", failure)
	}
}

func TestAMissingExecutableIsAFailure(t *testing.T) {
	plan := shellPlan(3, "sleep 600")
	plan.Specs[1].Path = "/no/such/program"
	job, _ := start(t, plan)
	if failure := job.Wait().Failure; failure == nil || failure.ExitStatus() != 127 || !strings.Contains(failure.Error(), "/no/such/program") {
		t.Errorf("%+v", failure)
	}
}

func TestGraceLetsRanksFinishAndThenKills(t *testing.T) {
	dir := t.TempDir()
	plan := shellPlan(3, fmt.Sprintf(`case $RANK in 0) trap 'exit 1' TERM;; 1) trap 'sleep 0.2; echo saved; exit' TERM;; 2) trap '' TERM;; esac
		touch %q/$RANK; sleep 600 & wait`, dir))
	plan.Grace = 1500 * time.Millisecond
	job, output := start(t, plan)
	awaitFiles(t, dir, 3)
	job.Stop(syscall.SIGTERM)
	if err := job.Wait().Err(); err != nil || output.String() != "saved\n" || job.Processes[2].Exit().Signal != syscall.SIGKILL {
		t.Errorf("%v, %q, rank 2 %v", err, output, job.Processes[2].Exit())
	}
}

func TestDescendantsDieWithAJobThatSucceeds(t *testing.T) {
	dir := t.TempDir()
	job, _ := start(t, shellPlan(2, fmt.Sprintf(`setsid sleep 600 & touch %q/$!`, dir)))
	if err := job.Wait().Err(); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(dir + "/*")
	for _, file := range files {
		if _, err := os.Stat("/proc/" + filepath.Base(file)); err == nil {
			t.Errorf("process %s lives", filepath.Base(file))
		}
	}
	if len(files) != 2 {
		t.Errorf("%d ranks ran", len(files))
	}
}

func TestLongLinesAreNeverMixed(t *testing.T) {
	job, output := start(t, shellPlan(8, `half=$(head -c 5000 /dev/zero | tr '\0' $RANK)
		for i in $(seq 100); do printf $half; echo $half; { printf $half; echo $half; } >&2; done`))
	if err := job.Wait().Err(); err != nil {
		t.Fatal(err)
	}
	lines := 0
	for line := range strings.Lines(output.String()) {
		if lines++; line != strings.Repeat(line[:1], 10000)+"\n" {
			t.Fatalf("line %d is torn", lines)
		}
	}
	if lines != 1600 {
		t.Errorf("%d lines", lines)
	}
}

func TestAPromptIsShownBeforeItsLineEnds(t *testing.T) {
	dir := t.TempDir()
	file, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	job, err := Start(shellPlan(2, fmt.Sprintf(`if [ $RANK = 0 ]; then printf 'name? '; fi
		for i in $(seq 2000); do [ -s %q ] && break; sleep 0.01; done; if [ $RANK = 1 ]; then echo seen; fi`, file.Name())), Files{Stdout: file})
	if err != nil {
		t.Fatal(err)
	}
	job.Wait()
	if text, _ := os.ReadFile(file.Name()); string(text) != "name? \nseen\n" {
		t.Errorf("%q", text)
	}
}

func TestEachProcessGetsItsOwnChannelAndNoOther(t *testing.T) {
	var files Files
	var ours []*os.File
	for range 3 {
		mine, theirs, err := SocketPair()
		if err != nil {
			t.Fatal(err)
		}
		defer mine.Close()
		ours, files.Channels = append(ours, mine), append(files.Channels, theirs)
	}
	job, err := Start(shellPlan(3, `for fd in 4 5 6 7; do [ -e /proc/$$/fd/$fd ] && RANK=leak; done; printf $RANK >&3`), files)
	if err != nil {
		t.Fatal(err)
	}
	job.Wait()
	for rank, file := range ours {
		text := make([]byte, 8)
		if n, _ := file.Read(text); string(text[:n]) != strconv.Itoa(rank) {
			t.Errorf("rank %d wrote %q", rank, text[:n])
		}
	}
}

func TestCPUBindingAndRawEnvironment(t *testing.T) {
	plan, cpu := shellPlan(1, `printf '%s ' "$ODD"; grep Cpus_allowed_list /proc/self/status | cut -f2`), slices.Max(AllowedCPUs())
	plan.Specs[0].CPUs, plan.Specs[0].Env = []int{cpu}, []string{"ODD=first", "ODD=\xff=b"}
	job, output := start(t, plan)
	if job.Wait(); output.String() != fmt.Sprintf("\xff=b %d\n", cpu) {
		t.Errorf("%q", output)
	}
}

func TestRankZeroCanListenOnTheReservedPort(t *testing.T) {
	port, reservation, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer reservation.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
}

func TestAnEndlessLineTakesBoundedMemory(t *testing.T) {
	var written bytes.Buffer
	w, last := &lineWriter{sink: &sink{writer: &written}}, new(tail)
	for range 100 {
		piece := bytes.Repeat([]byte("x"), 50_000)
		w.write(piece)
		if last.write(piece); len(w.held) > maxHeldLine || len(last.text) > tailBytes {
			t.Fatalf("holds %d and %d bytes", len(w.held), len(last.text))
		}
	}
	if w.flush(); written.String() != strings.Repeat("x", 5_000_000) {
		t.Errorf("wrote %d bytes", written.Len())
	}
}

func TestOOMKillsAreCountedInEitherVersionOfCgroups(t *testing.T) {
	for membership, file := range map[string]string{"0::/job\n": "job/memory.events", "4:memory:/hidden\n": "memory/memory.oom_control"} {
		root := t.TempDir()
		if os.MkdirAll(filepath.Dir(filepath.Join(root, file)), 0o755) != nil || os.WriteFile(filepath.Join(root, "self"), []byte(membership), 0o644) != nil ||
			os.WriteFile(filepath.Join(root, file), []byte("oom_kill_disable 0\noom 9\noom_kill 3\n"), 0o644) != nil {
			t.Fatal("cannot write the fake cgroup")
		}
		if got := countOOMKills(filepath.Join(root, "self"), root); got != 3 {
			t.Errorf("%q: %d", membership, got)
		}
	}
}

func TestAGoPanicIsQuotedFromItsCause(t *testing.T) {
	var last tail
	last.write([]byte("step 7\npanic: index out of range\n\ngoroutine 1 [running]:\n" + strings.Repeat("grpc.frame()\n", 30)))
	if lines := last.lines(); len(lines) != tailLines || lines[0] != "panic: index out of range" {
		t.Errorf("%q", lines)
	}
}
