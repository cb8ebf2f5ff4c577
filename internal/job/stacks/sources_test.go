package stacks

import (
	"reflect"
	"strings"
	"testing"
)

func TestFaulthandlersDumpIsRead(t *testing.T) {
	const dump = `Current thread 0x00007f01 (most recent call first):
  File "/tmp/gorun-1/2/gorun_hooks/stacks.py", line 92 in _serve

Thread 0x00007f02 [python] (most recent call first):
  File "/home/zo\xe9/a "b".py", line 5 in charg\xe9
  File "/usr/lib/python3.14/runpy.py", line ??? in _run_code
`

	want := Thread{Name: "python", Frames: Stack{
		{Function: "chargé", File: `/home/zoé/a "b".py`, Line: 5},
		{Function: "_run_code", File: "/usr/lib/python3.14/runpy.py", Origin: Runtime},
	}}

	threads := parseFaulthandler(strings.Split(dump, "\n"), 0x7f02)
	if len(threads) != 2 || !reflect.DeepEqual(threads[0], want) {
		t.Errorf("%+v", threads)
	}
}

func TestGDBsBacktraceIsRead(t *testing.T) {
	const output = `(gdb) [Thread debugging using libthread_db enabled]
(gdb) #0  ?? () from /lib/libc.so.6
#1  progress (...) at src/mpid/progress.c:10
#2  PMPI_Barrier () from /lib/libmpi.so.12
#3  <signal handler called>
#4  solver::Grid<std::pair<int, int> >::operator() (...) at my dir/grid.cc:41
#5  main ()`

	want := Stack{
		{Function: "??", File: "/lib/libc.so.6", Origin: Communication},
		{Function: "progress", File: "src/mpid/progress.c", Line: 10, Origin: Communication},
		{Function: "MPI_Barrier", File: "/lib/libmpi.so.12", Origin: Communication},
		{Function: "solver::Grid<std::pair<int, int> >::operator()", File: "my dir/grid.cc", Line: 41},
		{Function: "main"},
	}

	if got := classifyNative(parseBacktrace(strings.Split(output, "\n"))); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v", got)
	}
}

func TestTheKernelsStatesAreRead(t *testing.T) {
	for want, fields := range map[State]status{
		Normal:          {"State": "S (sleeping)", "VmRSS": "900 kB", "VmSwap": "100 kB"},
		SwappedToDisk:   {"State": "D (disk sleep)", "VmRSS": "100 kB", "VmSwap": "900 kB"},
		Uninterruptible: {"State": "D (disk sleep)"},
		Stopped:         {"State": "T (stopped)"},
		Traced:          {"State": "t (tracing stop)"},
		Exited:          {},
	} {
		if got := fields.state(); got != want {
			t.Errorf("%v is %q, want %q", fields, got, want)
		}
	}

	caught := status{"SigCgt": "2000000000000002"}
	if !caught.catches(62) || !caught.catches(2) || caught.catches(61) || caught.catches(0) {
		t.Error("the mask is misread")
	}
}
