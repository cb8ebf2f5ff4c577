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

	Stdout Route
	Stderr Route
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
}

// Files are a job's connections to its caller. Each may be left nil.
type Files struct {
	// Stdin is read by rank 0. The other ranks read from /dev/null.
	Stdin *os.File
	// Stdout and Stderr are the job's console.
	Stdout io.Writer
	Stderr io.Writer
	// Channels holds one file for each process, which becomes its descriptor 3. [Start] closes them.
	Channels []*os.File
}
