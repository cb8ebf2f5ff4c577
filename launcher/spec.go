package launcher

import (
	"io"
	"os"
	"time"
)

// MaxProcesses is the most processes that one job has on a node.
const MaxProcesses = 4096

// Spec describes one process to start.
type Spec struct {
	Rank int      // its global rank, which names it in the outcome
	Path string   // the executable; it is not looked up in $PATH
	Args []string // including argv[0]
	Env  []string // KEY=VALUE; these override the plan's Env
	Dir  string   // its working directory; empty for the caller's
	CPUs []int    // the CPUs to bind it to; empty for the caller's

	Stdin  Input
	Stdout Route
	Stderr Route
}

// Input says what a process gets as its standard input.
type Input int

// The inputs.
const (
	// DefaultInput is [JobInput] for rank 0, and [NoInput] for the others.
	DefaultInput Input = iota
	// JobInput is the job's own standard input. Of several processes that have it, whichever reads first gets the data.
	JobInput
	// NoInput is /dev/null.
	NoInput
	// CopiedInput is a pipe with a copy of all of the job's standard input. A process that leaves 256 reads of it
	// unread, which is up to 16 MiB, holds up the others.
	CopiedInput
)

func (s Spec) readsStdin() bool {
	return s.Stdin == JobInput || (s.Stdin == DefaultInput && s.Rank == 0)
}

// Route says where one of a process's output streams goes. The zero value sends it, unchanged, to the
// console: the job's own standard output or standard error.
type Route struct {
	Tag    string // a prefix for each line on the console
	File   string // a log file that gets the whole stream, without the tag
	Hidden bool   // keeps the stream off the console
	// Filter, if not nil, copies some of the stream's lines to another file.
	Filter *Filter
}

// Plan is the processes of one job on one node, with the settings that they share.
type Plan struct {
	Specs []Spec
	// Env is the environment of every process, as KEY=VALUE.
	Env []string
	// Grace is how long the processes have between the signal that ends the job and SIGKILL.
	Grace time.Duration
	// Stall, if not zero, ends the job when a process has written nothing for this long.
	Stall time.Duration
	// Scratch is a directory for the supervisor to remove if the caller dies.
	Scratch string
	// ChannelCopy, if it is above 3, is a second descriptor that each process has its channel on.
	ChannelCopy int

	// Terminals gives a process a pseudo-terminal in place of a pipe, for a stream that goes only to a console
	// that is a terminal. The process then edits lines, buffers and draws as it would when run by hand.
	Terminals bool
	// ActivityInterval, if not zero, is how often [Job.Activity] delivers.
	ActivityInterval time.Duration
	// PipeAlways keeps a lone process from writing straight to the console, so that [Job.Activity] is exact.
	PipeAlways bool
}

// Files are a job's connections to its caller. Each may be left nil.
type Files struct {
	// Stdin is read by rank 0, or by the processes whose [Spec] says so.
	Stdin *os.File
	// Stdout and Stderr are the job's console.
	Stdout io.Writer
	Stderr io.Writer
	// Channels holds one file for each process, which becomes its descriptor 3. [Start] closes them.
	Channels []*os.File
	// Standby, if not nil, is a supervisor that has been started early.
	Standby *Standby
}
