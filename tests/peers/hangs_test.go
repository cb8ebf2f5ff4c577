//go:build peers

package peers

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/tests/kit"
)

const screenLines = 24

func testdata(name string) string { return kit.Path("tests/peers/testdata/" + name) }

// at returns the place of a line of hangs.py, by its comment.
func at(comment string) string {
	return "(" + kit.LineWith("tests/peers/testdata/hangs.py", "# "+comment) + ")"
}

// watched returns the arguments that run a command under a short --hang-timeout.
func watched(t *testing.T, command ...string) []string {
	flags := []string{"--hang-timeout", "2s", "--env", "STARTED_DIR=" + t.TempDir(), testdata("starting.sh")}

	return append(flags, command...)
}

// expectReport checks that a job hung, that the report begins with the first text, and that it holds the others.
func expectReport(t *testing.T, output kit.Output, first string, others ...string) {
	t.Helper()

	_, report, _ := strings.Cut(output.Stderr, "the job hung: no rank wrote anything for the --hang-timeout of 2s\n")
	if !strings.HasPrefix(report, "  "+first) || strings.Count(report, "\n") >= screenLines {
		t.Errorf("want a screen that begins with %q: %s", first, output.Stderr)
	}

	expectOutput(t, output, failure.StatusTimeout, others...)
}

// Ranks 0 and 1 are on one host, and ranks 2 and 3 on the other.
func TestPlantedHangsAreExplainedAcrossNodes(t *testing.T) {
	library := filepath.Join(t.TempDir(), "libdeadlock.so")
	succeed(t, "cc", "-g", "-shared", "-fPIC", "-o", library, testdata("deadlock.c"))
	t.Setenv("DEADLOCK_LIBRARY", library)

	inC := "take_lock_twice (" + kit.LineWith("tests/peers/testdata/deadlock.c", "second lock") + ")"
	notReached := "rank 2 has not reached collective 3 of the default group: all_reduce " + at("gradients")

	for fault, want := range map[string][]string{
		"skip": {
			"rank 2 waits in barrier " + at("final barrier"),
			"collective 4 of the default group differs: rank 2 called barrier " + at("final barrier") +
				"; ranks 0-1, 3 called all_reduce " + at("gradients"),
		},
		"loader":   {"rank 2 is in train " + at("next batch"), "is in __getitem__ " + at("stuck read"), notReached},
		"deadlock": {"rank 2 is in train " + at("call into C") + ", inside " + inC + ", holding the GIL"},
		"stop":     {"rank 2 is stopped (SIGSTOP) in train " + at("stop")},
		"order": {
			"rank 2 waits in all_reduce " + at("early metric"),
			notReached,
			"ranks 0-1, 3 have not reached collective 3 of group 1: all_reduce " + at("early metric"),
		},
	} {
		t.Run(fault, func(t *testing.T) {
			hosts := twoHosts(t)
			job := append([]string{"-n", "2"}, watched(t, torchTool(t, "python"), testdata("hangs.py"), fault)...)

			for _, output := range onBoth(hosts, job...) {
				expectReport(t, output, want[0], append(want, "ranks 0-1, 3 wait in all_reduce "+at("gradients"))...)
			}
		})
	}
}

func TestAnMPIProgramsHangIsExplainedByGDB(t *testing.T) {
	t.Parallel()

	program := filepath.Join(t.TempDir(), "skip_barrier")
	succeed(t, "mpicc.mpich", "-g", "-o", program, testdata("skip_barrier.c"))

	line := func(comment string) string { return kit.LineWith("tests/peers/testdata/skip_barrier.c", comment) }

	output := newHost(t, "mpi").gorun(nil, append([]string{"-n", "3"}, watched(t, program)...)...)
	expectReport(t, output, "rank 1 is in main ("+line("stray wait")+")",
		"ranks 0, 2 wait in MPI_Barrier ("+line("the barrier")+")")
}

// pythonJob is a script for a Python without torch. It has started once it calls started().
const pythonJob = `import os, pathlib, sys, threading, time
rank = int(os.environ["RANK"])
def started(): pathlib.Path(os.environ["STARTED_DIR"], str(rank)).touch()
`

func writeScript(t *testing.T, body string) string {
	path := filepath.Join(t.TempDir(), "job.py")
	check(t, os.WriteFile(path, []byte(pythonJob+body), 0o644))

	return path
}

func TestTheHooksLeaveAScriptAsItWas(t *testing.T) {
	t.Parallel()

	own := t.TempDir()
	check(t, os.WriteFile(filepath.Join(own, "sitecustomize.py"), []byte("mine = 'kept'"), 0o644))

	script := writeScript(t, `import signal, sitecustomize
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.kill(os.getpid(), signal.SIGUSR1)
print(sitecustomize.mine, threading.active_count(), signal.sigwait([signal.SIGUSR1]).name)`)

	output := kit.Run([]string{"PYTHONPATH=" + own}, kit.Gorun(), "--hang-timeout", "1m", script)
	if output.Status != 0 || output.Stdout != "kept 1 SIGUSR1\n" || output.Stderr != "" {
		t.Errorf("%+v", output)
	}
}

// Both ranks keep the GIL, so only a signal could get their stacks. Its default action would kill rank 1.
func TestNoSignalIsSentThatAProcessHasNotRegisteredFor(t *testing.T) {
	t.Parallel()

	script := writeScript(t, `import ctypes, faulthandler, signal
if rank == 1: faulthandler.unregister(signal.SIGRTMAX - 2)
time.sleep(0.1)
started()
ctypes.PyDLL(None).sleep(3600)`)

	output := kit.Run(nil, append([]string{kit.Gorun(), "-n", "2"}, watched(t, torchTool(t, "python"), script)...)...)
	expectOutput(t, output, failure.StatusTimeout, "rank 0 is at job.py:8, holding the GIL", "rank 1 is ")
}

func TestADeadlockOfThreadsNamesBoth(t *testing.T) {
	t.Parallel()

	script := writeScript(t, `lock = threading.Lock()
lock.acquire()
def prefetch():
    lock.acquire()
loader = threading.Thread(target=prefetch, name="loader")
loader.start()
started()
loader.join()`)

	output := kit.Run(nil, append([]string{kit.Gorun()}, watched(t, torchTool(t, "python"), script)...)...)
	expectReport(t, output, "rank 0 is at job.py:11", "its thread loader is in prefetch (job.py:7)")
}

// The job has no --hang-timeout, and so no hooks.
func TestStacksUsesPySpyAndLeavesTheJobRunning(t *testing.T) {
	pySpy := os.Getenv("PY_SPY")
	if pySpy == "" {
		t.Skip("PY_SPY names no py-spy")
	}

	t.Setenv("PATH", filepath.Dir(pySpy)+":"+os.Getenv("PATH"))
	t.Setenv("GORUN_TMPDIR", t.TempDir())

	script := writeScript(t, `def read(): sys.stdin.read()
read() if rank == 0 else None`)

	startUntilEndOfInput(t, "-n", "2", script)
	await(t, "rank 0 is in read (job.py:4)\n  rank 1 has exited", kit.Gorun(), "stacks", "job.py")
}

// Two jobs each want 32 MiB of a CPU device that has room for one of them.
func TestARankThatIsSwappedOutIsNamedAsSuch(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GORUN_TMPDIR", t.TempDir())
	t.Setenv("GORUN_GPU_CLOCK_DIR", dir)
	t.Setenv("GORUN_CPU_DEVICE_DIR", dir)
	t.Setenv("GORUN_CPU_MEMORY", "67108864")

	script := writeScript(t, `from ctypes import CDLL, byref, c_size_t, c_void_p
CDLL("libcuda.so.1", os.RTLD_GLOBAL)
cuda, context, memory, size = CDLL(None), c_void_p(), c_void_p(), c_size_t(32 << 20)
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(byref(context), 0) or cuda.cuCtxSetCurrent(context))
assert not (cuda.cuMemAlloc_v2(byref(memory), size) or cuda.cuMemsetD8_v2(memory, 1, size) or cuda.cuCtxSynchronize())
sys.stdin.read()`)

	for _, name := range []string{"first", "second"} {
		startUntilEndOfInput(t, "--job-name", name, "--device", "cpu", "--interposer", "optimized", "--gpu-swap",
			"--hang-timeout", "1h", script)
		await(t, "at job.py:9", kit.Gorun(), "stacks", name)
	}

	await(t, "rank 0 is swapped out of the GPU at job.py:9", kit.Gorun(), "stacks", "first")
}

// startUntilEndOfInput starts a job whose input ends with the test. The job must then succeed.
func startUntilEndOfInput(t *testing.T, args ...string) {
	job := exec.Command(kit.Gorun(), append([]string{"--timeout", "2m"}, args...)...)
	job.Stderr = os.Stderr

	input, err := job.StdinPipe()
	check(t, err)
	check(t, job.Start())

	t.Cleanup(func() { check(t, errors.Join(input.Close(), job.Wait())) })
}

func TestAPromptIsNotAHang(t *testing.T) {
	t.Parallel()

	terminal := newPane(t)
	terminal.gorun(t, append([]string{"--log-level", "debug"},
		watched(t, torchTool(t, "python"), writeScript(t, "started()\nbreakpoint()\npass"))...)...)
	terminal.await(t, "a debugger waits for the user")

	terminal.press(t, "c", "Enter")
	terminal.await(t, "status 0")
}
