package collective

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/tests/kit"
)

// These tests run the NCCL transport on the CPU driver, against tests/fixtures/fake_nccl.c.
// Each is rank 1 of 3, and plays the other ranks' part in the rendezvous.
const (
	testRank  = 1
	testRanks = 3

	remoteError = "failed on rank 1: remote process exited or there was a network error: " +
		"socketProgress: Connection closed by remote peer node7<40123>; set NCCL_DEBUG=INFO for NCCL's log"

	initCall      = "CommInitRank size=3 id=from-rank-0"
	allReduceCall = "AllReduce 0x1000 0x2000 count=6 type=7 op=0"
)

// TestMain runs the tests in a process whose loader finds the CPU driver. The loader reads its
// path only at start-up.
func TestMain(m *testing.M) {
	fake := kit.Fixture("fake_nccl.so")
	if os.Getenv("GORUN_NCCL_LIB") == fake {
		os.Exit(m.Run())
	}

	os.Setenv("GORUN_NCCL_LIB", fake)
	os.Setenv("GORUN_KIT_BUILT", "1")
	os.Setenv("LD_LIBRARY_PATH", kit.Path("lib/gorun/cpu"))
	fmt.Fprintln(os.Stderr, syscall.Exec("/proc/self/exe", os.Args, os.Environ()))
	os.Exit(1)
}

// testJob is one rank's view of a job on the fake NCCL.
type testJob struct {
	t       *testing.T
	device  *cuda.Context
	store   *rendezvous.Client
	logPath string
}

func must(t *testing.T, err error) {
	t.Helper()

	if err != nil {
		t.Fatal(err)
	}
}

func newTestJob(t *testing.T, fault string) *testJob {
	j := &testJob{t: t, logPath: filepath.Join(t.TempDir(), "calls")}
	t.Setenv("FAKE_NCCL_LOG", j.logPath)
	t.Setenv("FAKE_NCCL_FAULT", fault)

	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)

	var err error
	j.device, err = cuda.Open(0)
	must(t, err)
	t.Cleanup(func() { must(t, j.device.Close()) })

	j.store = joinRendezvous(t)

	return j
}

// joinRendezvous returns the test rank's client, in a job whose other ranks wait for it with an ID.
func joinRendezvous(t *testing.T) *rendezvous.Client {
	secret := rendezvous.NewSecret()
	server, err := rendezvous.Listen("127.0.0.1:0", secret)
	must(t, err)
	t.Cleanup(func() { server.Close() })

	clients := make([]*rendezvous.Client, testRanks)
	for rank := range clients {
		member := rendezvous.Member{Address: server.Address(), Secret: secret, Rank: rank, Size: testRanks}
		clients[rank], err = rendezvous.Dial(t.Context(), member)
		must(t, err)
		t.Cleanup(func() { clients[rank].Close() })
	}

	must(t, clients[0].Set(t.Context(), "nccl/unique-id", []byte("from-rank-0")))
	for rank, client := range clients {
		if rank != testRank {
			// If this fails, so does the test rank's barrier.
			go func() { _ = client.Barrier(t.Context(), "nccl/ready") }()
		}
	}

	return clients[testRank]
}

func (j *testJob) connect() *Communicator {
	nccl, err := openNCCL(j.t.Context(), j.device, j.store)
	must(j.t, err)

	return &Communicator{transport: nccl, size: testRanks}
}

// expectCalls checks all that the fake NCCL has been asked to do.
func (j *testJob) expectCalls(want ...string) {
	j.t.Helper()

	text, err := os.ReadFile(j.logPath)
	must(j.t, err)

	var got []string
	for line := range strings.Lines(string(text)) {
		got = append(got, strings.TrimPrefix(strings.TrimSpace(line), "1: "))
	}
	if !slices.Equal(got, want) {
		j.t.Errorf("NCCL was called with\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()

	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

// run does an operation on 6 floats. The fake NCCL never touches the buffers, so their addresses are arbitrary.
func run(c *Communicator, operation Operation) error {
	send := cuda.Buffer[float32]{Pointer: 0x1000, Len: 6}
	receive := cuda.Buffer[float32]{Pointer: 0x2000, Len: operation.Received(send.Len, testRanks)}

	return c.Do(operation, send, receive)
}

func TestEachOperationMakesItsNCCLCalls(t *testing.T) {
	job := newTestJob(t, "")
	communicator := job.connect()

	for _, operation := range []Operation{AllReduce, AllGather, ReduceScatter, Broadcast, AllToAll, SendReceive} {
		must(t, run(communicator, operation))
	}
	must(t, job.device.Synchronize())
	must(t, communicator.Close())

	job.expectCalls(
		initCall,
		allReduceCall,
		"AllGather 0x1000 0x2000 count=6 type=7",
		"ReduceScatter 0x1000 0x2000 count=2 type=7 op=0",
		"Broadcast 0x1000 0x2000 count=6 type=7 root=0",

		"Send 0x1000 count=2 type=7 peer=0 groups=1",
		"Recv 0x2000 count=2 type=7 peer=0 groups=1",
		"Send 0x1008 count=2 type=7 peer=1 groups=1",
		"Recv 0x2008 count=2 type=7 peer=1 groups=1",
		"Send 0x1010 count=2 type=7 peer=2 groups=1",
		"Recv 0x2010 count=2 type=7 peer=2 groups=1",

		"Send 0x1000 count=6 type=7 peer=2 groups=1",
		"Recv 0x2000 count=6 type=7 peer=0 groups=1",
		"CommDestroy",
	)
}

func TestAnAsynchronousErrorEndsTheWaitWithNCCLsReason(t *testing.T) {
	for _, fault := range []string{"broken-link", "hanging-abort"} {
		t.Run(fault, func(t *testing.T) {
			job := newTestJob(t, fault)
			communicator := job.connect()
			events, err := job.device.NewEvents(1, false)
			must(t, err)

			// The queued work ends only if the communicator is aborted.
			must(t, run(communicator, AllReduce))
			expectError(t, job.device.Synchronize(), "an NCCL collective "+remoteError)

			_, err = events[0].Reached()
			expectError(t, err, remoteError)
			expectError(t, run(communicator, AllReduce), remoteError)
			expectError(t, communicator.Close(), remoteError)
			job.expectCalls(initCall, allReduceCall, "CommAbort")
		})
	}
}

func TestACallThatIsBlockedInNCCLReturnsTheFirstError(t *testing.T) {
	job := newTestJob(t, "blocked-call")
	communicator := job.connect()

	expectError(t, run(communicator, AllReduce), remoteError)
	expectError(t, communicator.Close(), remoteError)
	job.expectCalls(initCall, allReduceCall, "CommAbort")
}

// Destroying a communicator waits for its queued work, which never ends after such an error.
func TestAFailedCallAbortsTheCommunicator(t *testing.T) {
	job := newTestJob(t, "failed-call")
	communicator := job.connect()

	expectError(t, run(communicator, AllReduce), "ncclAllReduce "+remoteError)
	expectError(t, job.device.Synchronize(), remoteError)
	expectError(t, communicator.Close(), remoteError)
	job.expectCalls(initCall, allReduceCall, "CommAbort")
}

func TestClosingRightAfterAnErrorAbortsTheCommunicator(t *testing.T) {
	job := newTestJob(t, "broken-link")
	communicator := job.connect()

	must(t, run(communicator, AllReduce))
	expectError(t, communicator.Close(), remoteError)
	job.expectCalls(initCall, allReduceCall, "CommAbort")
}

func TestAnInvalidArgumentLeavesTheCommunicatorUsable(t *testing.T) {
	job := newTestJob(t, "invalid-argument")
	communicator := job.connect()

	expectError(t, run(communicator, AllReduce), "invalid argument: AllReduce : invalid pointer")
	must(t, job.device.Synchronize())
	must(t, communicator.Close())
	job.expectCalls(initCall, allReduceCall, "CommDestroy")
}

func TestWorkInProgressIsNoError(t *testing.T) {
	job := newTestJob(t, "in-progress")

	must(t, job.connect().Close()) // closing polls once more
	job.expectCalls(initCall, "CommDestroy")
}

func TestASmallDevShmIsNamedWithItsFix(t *testing.T) {
	job := newTestJob(t, "small-shm")

	_, err := openNCCL(t.Context(), job.device, job.store)
	expectError(t, err, "ncclCommInitRank failed on rank 1: unhandled system error: Error: failed to extend /dev/shm/")
	expectError(t, err, "enlarge /dev/shm")
}
