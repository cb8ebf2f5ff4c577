package stacks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const c10d = "/env/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py"

func pythonRank(rank int, frames ...Frame) Rank {
	threads := []Thread{{Frames: classifyPython(frames)}}

	return Rank{Rank: rank, Host: fmt.Sprint("node", rank/8), Process: Process{PID: 100 + rank, Threads: threads}}
}

func frame(function, file string, line int) Frame {
	return Frame{Function: function, File: file, Line: line}
}

// waitingRanks returns ranks that are all inside the same all_reduce.
func waitingRanks(count int) []Rank {
	ranks := make([]Rank, count)
	for i := range ranks {
		ranks[i] = pythonRank(i, frame("all_reduce", c10d, 3252), frame("main", "/job/train.py", 88))
	}

	return ranks
}

func expectLines(t *testing.T, ranks []Rank, want ...string) {
	t.Helper()

	summary := NewReport(ranks).Summary()
	if !strings.HasPrefix(summary+"\n", "  "+strings.Join(want, "\n  ")+"\n") {
		t.Errorf("want it to begin with\n  %s\ngot\n%s", strings.Join(want, "\n  "), summary)
	}
}

func TestTheOddRankComesFirst(t *testing.T) {
	ranks := waitingRanks(64)
	ranks[2] = pythonRank(2, frame("next_batch", "/job/data.py", 41), frame("main", "/job/train.py", 80))

	expectLines(t, ranks,
		"rank 2 is in next_batch (data.py:41), on node0",
		"ranks 0-1, 3-63 wait in all_reduce (train.py:88)")
}

func TestRanksThatWaitAreNotBlamedForBeingFew(t *testing.T) {
	ranks := waitingRanks(4)
	for i := 1; i < len(ranks); i++ {
		ranks[i] = pythonRank(i, frame("read", "/env/site-packages/PIL/Image.py", 7), frame("load", "data.py", 9))
	}

	expectLines(t, ranks,
		"ranks 1-3 are in read (Image.py:7), called from data.py:9",
		"rank 0 waits in all_reduce (train.py:88)")
}

func TestARankThatCannotRunIsNamedAsSuch(t *testing.T) {
	for state, want := range map[State]string{
		Stopped:         "rank 1 is stopped (SIGSTOP) in main (train.py:88)",
		Traced:          "rank 1 is stopped by a debugger in main (train.py:88)",
		Uninterruptible: "rank 1 is blocked in the kernel (state D) in main (train.py:88)",
		SwappedToDisk:   "rank 1 is swapped out to disk in main (train.py:88)",
		SwappedOffGPU:   "rank 1 is swapped out of the GPU in main (train.py:88)",
		Unreachable:     "rank 1 is on a node that did not answer",
		Exited:          "rank 1 has exited",
	} {
		ranks := waitingRanks(2)
		ranks[1].State = state

		expectLines(t, ranks, want, "rank 0 waits in all_reduce (train.py:88)")
	}
}

func TestAWorkloadsRankThatSkipsACollectiveIsBlamed(t *testing.T) {
	ranks := waitingRanks(2)
	ranks[0].Workload = &Progress{Call: "set-up"}
	ranks[1] = Rank{Rank: 1, Host: ranks[0].Host, Workload: &Progress{}}

	expectLines(t, ranks, "rank 1 waits for the other ranks to finish", "rank 0 waits in all_reduce (train.py:88)")
}

// A Go plugin's main thread sleeps wherever its scheduler last left it.
func TestAWorkloadsRanksWithoutStacksAreGroupedByTheirCall(t *testing.T) {
	var ranks []Rank
	for i, call := range []string{"", "set-up", "", "set-up"} {
		process := Process{Command: "plugin", KernelWait: fmt.Sprint("wait", i)}
		ranks = append(ranks, Rank{Rank: i, Process: process, Workload: &Progress{Call: call}})
	}

	expectLines(t, ranks, "ranks 1, 3 are in set-up", "ranks 0, 2 wait for the other ranks to finish")
}

func TestOneSampleInCShowsThatAGroupWaitsInMPI(t *testing.T) {
	var ranks []Rank
	for i, line := range []int{5, 5, 9, 9, 9} {
		ranks = append(ranks, pythonRank(i, frame("main", "solve.py", line)))
	}

	ranks[1].Native = classifyNative(Stack{frame("poll", "libc.so.6", 0), frame("PMPI_Barrier", "libmpi.so", 0)})

	expectLines(t, ranks, "ranks 2-4 are in main (solve.py:9)", "ranks 0-1 wait in MPI_Barrier (solve.py:5)")
}

// afterAsyncCalls returns ranks at one line, as with NCCL. Each has called an all_reduce of one of the inputs.
func afterAsyncCalls(inputs ...string) []Rank {
	var ranks []Rank

	for i, input := range inputs {
		group := ProcessGroup{Name: "3", Description: "mesh_dp", Called: 6}

		if input != "" {
			group.Called = 7
			group.Operations = []Operation{
				{Sequence: 7, Name: "all_reduce", Input: input, Caller: frame("main", "train.py", 88)},
			}
		}

		ranks = append(ranks, pythonRank(i, frame("main", "train.py", 90)))
		ranks[i].ProcessGroups = []ProcessGroup{group}
	}

	return ranks
}

func TestTheFlightRecorderTellsEqualStacksApart(t *testing.T) {
	expectLines(t, afterAsyncCalls("Float[4]", "", "Float[4]"),
		"rank 1 is in main (train.py:90)",
		"ranks 0, 2 wait in all_reduce (train.py:88)",
		"rank 1 has not reached collective 7 of group 3 (mesh_dp): all_reduce (train.py:88)")

	expectLines(t, afterAsyncCalls("Float[4]", "Float[4]", "Float[5]"),
		"rank 2 waits in all_reduce (train.py:88)",
		"ranks 0-1 wait in all_reduce (train.py:88)",
		"collective 7 of group 3 (mesh_dp) differs: rank 2 called all_reduce of Float[5] (train.py:88); "+
			"ranks 0-1 called all_reduce of Float[4] (train.py:88)")

	expectLines(t, afterAsyncCalls("Float[4]", "Float[4]"),
		"ranks 0-1 wait in all_reduce (train.py:88)",
		"every rank that answered has called collective 7 of group 3 (mesh_dp), and it has not finished: "+
			"all_reduce (train.py:88)")
}

func TestAnyJobsSummaryFitsAScreenAndItsGroupsHoldEveryRank(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))

	for range 50 {
		ranks := make([]Rank, 1+random.IntN(512))
		places := 1 + random.IntN(40)

		for i := range ranks {
			deep := slices.Repeat(Stack{frame("f\x1b[2J\n", "train.py", 1+random.IntN(places))}, 30)

			ranks[i] = pythonRank(i, deep...)
			ranks[i].Children = slices.Repeat([]Process{ranks[i].Process}, 5)
			ranks[i].ProcessGroups = []ProcessGroup{{
				Name:       fmt.Sprint(i / 4),
				Operations: []Operation{{Sequence: 1, Name: fmt.Sprint("op", random.IntN(2)), Finished: i%3 == 0}},
			}}

			if random.IntN(9) == 0 {
				ranks[i].Process = Process{Note: fmt.Sprint("reason ", random.IntN(5))}
			}
		}

		report := NewReport(ranks)

		if summary := report.Summary(); strings.Count(summary, "\n") >= maxLines || strings.Contains(summary, "\x1b") {
			t.Fatalf("%q", summary)
		}

		grouped := 0
		for _, group := range report.Groups {
			grouped += len(group.Ranks)
		}

		if grouped != len(ranks) {
			t.Fatalf("%d of %d ranks are in a group", grouped, len(ranks))
		}
	}
}
