package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/gorun/gorun/native/cuda"
)

// answerFD is the launcher's channel to the parent. Standard output will not do: an interposer may print.
const answerFD = 3

// watchedFunctions are those that any CUDA interposer is likely to intercept.
var watchedFunctions = []string{
	"cuGetProcAddress", "cuInit", "cuMemAlloc", "cuMemcpyHtoD", "cuLaunchKernel", "cuStreamSynchronize",
}

// Answer is the main function of the probe's process.
func Answer(question Question) error {
	runtime.LockOSThread() // a CUDA context belongs to a thread

	var report Report
	if err := report.fill(question); err != nil {
		report.setError(err)
	}

	return json.NewEncoder(os.NewFile(answerFD, "answer")).Encode(report)
}

func (r *Report) setError(err error) {
	r.Error = err.Error()
	r.NoDevice = errors.Is(err, cuda.ErrNoDriver)

	failed, isDriverError := errors.AsType[*cuda.Error](err)
	if !isDriverError {
		return
	}

	switch failed.Code {
	case cuda.NoDevice, cuda.StubLibrary:
		r.NoDevice = true
	case cuda.OutOfMemory:
		r.OutOfMemory = true
	case cuda.NotSupported:
		r.Unsupported = true
	}
}

func (r *Report) fill(question Question) error {
	switch question {
	case Devices:
		return r.listDevices()
	case Lookups:
		return r.findProviders()
	case LookupsAndCap:
		if err := r.findProviders(); err != nil {
			return err
		}

		return r.readTotalMemory()
	}

	var (
		kind  string
		limit int64
	)
	if _, err := fmt.Sscanf(string(question), exceedFormat, &kind, &limit); err != nil {
		return fmt.Errorf("unknown question %q", question)
	}

	return r.exceed(kind, limit)
}

func (r *Report) listDevices() (err error) {
	r.Devices, err = cuda.Devices()
	if err != nil {
		return err
	}

	r.Version, err = cuda.Version()

	return err
}

func (r *Report) findProviders() error {
	for _, function := range watchedFunctions {
		provider, err := cuda.Provider(function)
		if err != nil {
			return err
		}

		r.Providers = append(r.Providers, provider)
	}

	return nil
}

func (r *Report) readTotalMemory() error {
	device, err := cuda.Open(0)
	if err != nil {
		return err
	}

	_, r.TotalMemory, err = device.Memory()

	return errors.Join(err, device.Close())
}

// exceed allocates a quarter of the limit at a time, so that only the sum of the pieces is too much.
func (r *Report) exceed(kind string, limit int64) error {
	const granule = 4 << 20

	piece := max(granule, limit/4/granule*granule)

	device, err := cuda.Open(0)
	if err != nil {
		return err
	}

	for r.Obtained <= limit {
		if err := device.Take(kind, piece); err != nil {
			return err
		}

		r.Obtained += piece
	}

	return nil
}
