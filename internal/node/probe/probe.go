// Package probe asks the CUDA driver questions from a short-lived process.
//
// gorun runs itself with [Command] in a rank's environment, and reads a [Report] from the child. So
// gorun never loads a driver or an interposer, and the answer is the one that a rank would get.
// [Ask] is the parent's side, and [Answer] the child's.
package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native/cuda"
)

// Command is the hidden first argument that makes gorun call [Answer].
const Command = "__probe"

// timeout is long, because a GPU without persistence mode takes seconds to wake, and there may be many.
const timeout = 2 * time.Minute

// Question is what to find out.
type Question string

// The questions that take no argument.
const (
	Devices       Question = "devices" // fills Version and Devices
	Lookups       Question = "lookups" // fills Providers
	LookupsAndCap Question = "cap"     // fills Providers and TotalMemory
)

const exceedFormat = "exceed %s %d"

// Exceed returns the question that tests a memory limit. The probe allocates one of
// [cuda.MemoryKinds] until it is refused or has more than the limit, and fills Obtained.
func Exceed(kind string, limit int64) Question {
	return Question(fmt.Sprintf(exceedFormat, kind, limit))
}

// Report is the answer to a question.
type Report struct {
	Version     string // of CUDA
	Devices     []cuda.Device
	Providers   []string // the libraries that lookups of the most used functions lead to
	TotalMemory int64    // of the first device, in bytes, by cuMemGetInfo
	Obtained    int64    // bytes allocated

	// Error is the driver's error, if there was one. The next three fields classify it.
	Error       string
	NoDevice    bool // there is no driver, or it has no device
	OutOfMemory bool // an allocation was refused
	Unsupported bool // the driver does not offer what was asked
}

// Ask runs the probe in the environment. The driver's own errors are in the report; the error
// returned says that the probe gave no answer.
func Ask(ctx context.Context, question Question, env []string, scratch *launcher.Scratch) (Report, error) {
	executable, err := os.Executable()
	if err != nil {
		return Report{}, err
	}

	ours, theirs, err := launcher.SocketPair()
	if err != nil {
		return Report{}, err
	}
	defer ours.Close()

	child, err := launcher.Start(launcher.Plan{
		Specs:   []launcher.Spec{{Path: executable, Args: []string{executable, Command, string(question)}}},
		Env:     env,
		Scratch: scratch.Dir,
	}, launcher.Files{Channels: []*os.File{theirs}})
	if err != nil {
		return Report{}, err
	}

	errTimeout := fmt.Errorf("the CUDA driver did not answer within %s", timeout)

	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()

	stopWatching := context.AfterFunc(ctx, func() { child.Stop(syscall.SIGKILL) })
	defer stopWatching()

	var report Report

	errAnswer := json.NewDecoder(ours).Decode(&report)
	failed := child.Wait().Failure

	switch {
	case ctx.Err() != nil:
		return Report{}, context.Cause(ctx)
	case errAnswer == nil:
		return report, nil
	case failed != nil:
		return Report{}, fmt.Errorf("a probe of the CUDA driver %s%s", failed.Exit, failed.LastWords())
	default:
		return Report{}, fmt.Errorf("a probe of the CUDA driver gave no answer: %w", errAnswer)
	}
}
