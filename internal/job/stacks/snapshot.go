// Package stacks finds out where a job's ranks are, and explains a hang from that.
//
// A [Collector] takes a snapshot of each rank on its node, as a [Rank]. It tries these sources, in this order:
//
//  1. The kernel, which says whether a process is stopped or swapped out (process.go).
//  2. gorun's agent inside the process, which also has PyTorch's flight recorder and a workload's counters (agent.go).
//  3. Python's faulthandler, if the agent cannot get the GIL (faulthandler.go).
//  4. py-spy and gdb, if they are installed (pyspy.go, gdb.go).
//
// [NewReport] takes the snapshots of every node. It groups equal ranks (groups.go), compares the collectives that
// they have reached (collectives.go), and puts the likely culprits first. It reads nothing but its arguments.
package stacks

import (
	"fmt"
	"path/filepath"
	"slices"
)

// Rank is a snapshot of one rank.
type Rank struct {
	Rank int    `json:"rank"`
	Host string `json:"host,omitempty"`

	// Process does the rank's work. It is a descendant of the process that gorun started, if that is a wrapper.
	Process
	// Children are its descendants, such as a data loader's workers.
	Children []Process `json:"children,omitempty"`

	// Workload is nil for a program.
	Workload *Progress `json:"workload,omitempty"`
}

// isIdle reports whether a workload's rank has done what it was asked to.
func (r Rank) isIdle() bool { return r.Workload != nil && r.Workload.Call == "" }

// State is what keeps a process from running, if anything does.
type State string

// The states.
const (
	Normal          State = ""
	Exited          State = "exited"
	Stopped         State = "stopped"
	Traced          State = "traced"          // stopped by a debugger
	Uninterruptible State = "uninterruptible" // blocked in the kernel, in state D
	SwappedToDisk   State = "swapped_to_disk"
	SwappedOffGPU   State = "swapped_off_gpu"
	Unreachable     State = "unreachable" // its node did not answer
)

// Process is a snapshot of one process.
type Process struct {
	PID     int    `json:"pid,omitempty"`
	Command string `json:"command,omitempty"`
	State   State  `json:"state,omitempty"`
	// KernelWait is the kernel function in which its main thread sleeps.
	KernelWait string `json:"kernel_wait,omitempty"`

	// Threads holds its Python or Go stacks, the main thread's first.
	Threads []Thread `json:"threads,omitempty"`
	// Native is the main thread's stack in C. In Python, it is the part below the innermost Python frame.
	Native   Stack `json:"native,omitempty"`
	HoldsGIL bool  `json:"holds_gil,omitempty"`

	ProcessGroups []ProcessGroup    `json:"process_groups,omitempty"`
	Counters      map[string]uint64 `json:"counters,omitempty"`

	// Note says why there is no stack, and how to get one.
	Note string `json:"note,omitempty"`
}

// stack returns the most telling stack of the main thread.
func (p Process) stack() Stack {
	if len(p.Threads) > 0 {
		return p.Threads[0].Frames
	}

	return p.Native
}

// Progress is what the harness knows of a workload's rank.
type Progress struct {
	// Call is what the rank has been asked to do, such as "set-up". It is "" while the rank waits for the others.
	Call string `json:"call"`
}

// Thread is one thread's stack.
type Thread struct {
	Name   string `json:"name,omitempty"`
	Frames Stack  `json:"frames"`
}

// Stack lists frames from the innermost outwards.
type Stack []Frame

// Frame is one call.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"` // a source file, or without a Line, a shared library
	Line     int    `json:"line,omitempty"`
	Origin   Origin `json:"origin,omitempty"`
}

// Origin says whose code a frame is in.
type Origin string

// The origins.
const (
	User    Origin = ""
	Package Origin = "package" // an installed Python package other than PyTorch
	// Runtime is the language's own library, PyTorch or gorun's SDK, whose insides rarely explain a hang.
	Runtime Origin = "runtime"
	// Communication is the part of the runtime that waits for other ranks.
	Communication Origin = "communication"
)

func (f Frame) isApplication() bool { return f.Origin == User || f.Origin == Package }

// location returns "train.py:88", or as much of that as is known.
func (f Frame) location() string {
	switch {
	case f.File == "":
		return ""
	case f.Line == 0:
		return filepath.Base(f.File)
	default:
		return fmt.Sprintf("%s:%d", filepath.Base(f.File), f.Line)
	}
}

// String returns "main (train.py:88)".
func (f Frame) String() string {
	if f.File == "" {
		return f.Function
	}

	return fmt.Sprintf("%s (%s)", f.Function, f.location())
}

// split returns the frames inside the runtime, and the rest, which begins with a frame of the application or is empty.
func (s Stack) split() (inRuntime, callers Stack) {
	index := slices.IndexFunc(s, Frame.isApplication)
	if index < 0 {
		return s, nil
	}

	return s[:index], s[index:]
}

// ProcessGroup is what PyTorch's flight recorder has of one process group, in one rank.
type ProcessGroup struct {
	Name        string `json:"name"` // the same in every member
	Description string `json:"description,omitempty"`
	// Operations holds the calls around the first that has not finished, or else the last few, oldest first.
	Operations []Operation `json:"operations"`
	// Called is the sequence number of the rank's last collective, or 0 if it has called none.
	Called int `json:"called"`
}

// Operation is one call of a collective, or a send or a receive.
type Operation struct {
	Sequence int    `json:"sequence"` // among the group's collectives, from 1; 0 for a send or a receive
	Name     string `json:"name"`
	Input    string `json:"input,omitempty"` // such as "Float[4, 8]"
	Finished bool   `json:"finished,omitempty"`
	// CalledNS is when the rank called it, by its node's clock.
	CalledNS int64 `json:"called_ns"`
	// Caller is the application's frame that called it. It is empty for a call from a thread of PyTorch's.
	Caller Frame `json:"caller,omitzero"`
}
