// Package probe asks the CUDA driver questions from a short-lived process, so that gorun itself
// never loads a driver or an interposer, and so that the answer is the one a rank would get.
package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native/cuda"
)

// Command is the hidden first argument that makes gorun call [Answer].
const Command = "__probe"

// A GPU without persistence mode takes seconds to wake, and a machine may have many.
const timeout = 2 * time.Minute

// Question is what to find out.
type Question string

// The questions.
const (
	Devices       Question = "devices" // fills Version and Devices
	Lookups       Question = "lookups" // fills Providers
	LookupsAndCap Question = "cap"     // fills Providers and TotalMemory
)

// Exceed asks for more and more of one of [cuda.MemoryKinds], until that is refused or is well past the limit. It fills Obtained.
func Exceed(kind string, limit int64) Question {
	return Question(fmt.Sprintf(exceedFormat, kind, limit))
}

const exceedFormat = "exceed %s %d"

// Report is the answer.
type Report struct {
	Version     string
	Devices     []cuda.Device
	Providers   []string // the libraries that lookups of the usual functions lead to
	TotalMemory int64    // of the first device, by cuMemGetInfo
	Obtained    int64    // bytes
	Error       string
	// NoDevice says that the error was a missing driver or a driver without a device.
	NoDevice bool
	// OutOfMemory says that it was a refusal of memory.
	OutOfMemory bool
	// Unsupported says that the driver does not offer what was asked.
	Unsupported bool
}

// Ask runs the probe in the environment.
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
	spec := launcher.Spec{Path: executable, Args: []string{executable, Command, string(question)}}
	job, err := launcher.Start(launcher.Plan{Specs: []launcher.Spec{spec}, Env: env, Scratch: scratch.Dir}, launcher.Files{Channels: []*os.File{theirs}})
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the CUDA driver did not answer within %s", timeout))
	defer cancel()
	defer context.AfterFunc(ctx, func() { job.Stop(syscall.SIGKILL) })()
	var report Report
	errAnswer := json.NewDecoder(ours).Decode(&report)
	outcome := job.Wait()
	switch {
	case ctx.Err() != nil:
		return Report{}, context.Cause(ctx)
	case errAnswer != nil && outcome.Failure != nil:
		return Report{}, fmt.Errorf("a probe of the CUDA driver %s%s", outcome.Failure.Exit, outcome.Failure.LastWords())
	case errAnswer != nil:
		return Report{}, fmt.Errorf("a probe of the CUDA driver gave no answer: %w", errAnswer)
	}
	return report, nil
}

// Answer is the probe process's main. It writes to descriptor 3, since an interposer may print.
func Answer(question Question) error {
	runtime.LockOSThread()
	var report Report
	if err := report.fill(question); err != nil {
		failed, isCall := errors.AsType[*cuda.Error](err)
		report.Error, report.OutOfMemory = err.Error(), isCall && failed.Code == cuda.OutOfMemory
		report.Unsupported = isCall && failed.Code == cuda.NotSupported
		report.NoDevice = errors.Is(err, cuda.ErrNoDriver) || (isCall && (failed.Code == cuda.NoDevice || failed.Code == cuda.StubLibrary))
	}
	return json.NewEncoder(os.NewFile(3, "answer")).Encode(report)
}

func (r *Report) fill(question Question) (err error) {
	var kind string
	var limit int64
	if _, err := fmt.Sscanf(string(question), exceedFormat, &kind, &limit); err == nil {
		return r.exceed(kind, limit)
	}
	if question == Devices {
		if r.Devices, err = cuda.Devices(); err == nil {
			r.Version, err = cuda.Version()
		}
		return err
	}
	for _, function := range []string{"cuGetProcAddress", "cuInit", "cuMemAlloc", "cuMemcpyHtoD", "cuLaunchKernel", "cuStreamSynchronize"} {
		provider, err := cuda.Provider(function)
		if err != nil {
			return err
		}
		r.Providers = append(r.Providers, provider)
	}
	if question == Lookups {
		return nil
	}
	device, err := cuda.Open(0)
	if err != nil {
		return err
	}
	_, r.TotalMemory, err = device.Memory()
	return errors.Join(err, device.Close())
}

// exceed takes a quarter of the limit at a time, so that only their sum is too much.
func (r *Report) exceed(kind string, limit int64) error {
	const unit = 4 << 20
	piece := max(unit, limit/4/unit*unit)
	device, err := cuda.Open(0)
	for err == nil && r.Obtained <= limit {
		if err = device.Take(kind, piece); err == nil {
			r.Obtained += piece
		}
	}
	return err
}
