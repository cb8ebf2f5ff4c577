// Package synthetic gives workloads data whose right values are known exactly.
//
// Each value is a hash of its index and a seed. The device generates the values, and the host can
// compute any of them again, so checking a result needs no stored copy of the input. The package
// also has a matrix product of small whole numbers, whose result is exact in float32.
package synthetic

import (
	"fmt"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
)

const (
	// largestSmallInteger is as the kernel small_integers has it.
	largestSmallInteger = 3
	// wordsPerThread is how many words a thread of the kernel increment takes.
	wordsPerThread = 4
)

// Device is a rank's device with the synthetic kernels loaded. Its methods queue work on the current stream.
type Device struct {
	*cuda.Context
	kernels map[string]cuda.Kernel
	// wrongIndex is where the kernel find_wrong puts its answer.
	wrongIndex cuda.Buffer[uint32]
}

// Open opens the rank's device, and loads the kernels.
func Open(rank *plugins.Rank) (*Device, error) {
	gpu, err := device.Open(rank)
	if err != nil {
		return nil, err
	}

	loaded, err := gpu.Kernels(kernels.Synthetic(), "pattern", "small_integers", "find_wrong", "increment", "multiply")
	if err != nil {
		return nil, err
	}

	wrongIndex, err := cuda.Alloc[uint32](gpu, 1)
	if err != nil {
		return nil, err
	}

	return &Device{Context: gpu, kernels: loaded, wrongIndex: wrongIndex}, nil
}

// Fill writes [kernels.Pattern] to each word.
func (d *Device) Fill(to cuda.Buffer[uint32], seed int) error {
	return d.Launch(d.kernels["pattern"], to.Len, to, int64(to.Len), seed)
}

// FillSmall writes whole numbers from -3 to 3.
func (d *Device) FillSmall(to cuda.Buffer[float32], seed int) error {
	return d.Launch(d.kernels["small_integers"], to.Len, to, int64(to.Len), seed)
}

// SmallInteger returns what [Device.FillSmall] writes at an index.
func SmallInteger(index, seed int) float32 {
	const choices = 2*largestSmallInteger + 1

	return float32(int(kernels.Pattern(index, seed)%choices) - largestSmallInteger)
}

// Increment appends a launch that adds one to each word. The number of words must be a multiple of 4.
func (d *Device) Increment(s *cuda.Sequence, words cuda.Buffer[uint32]) {
	threads := words.Len / wordsPerThread
	s.Launch(d.kernels["increment"], threads, words, int64(threads))
}

// Check waits for the current stream, and fails unless each word is its pattern plus added. The
// error calls the buffer what.
func (d *Device) Check(what string, words cuda.Buffer[uint32], seed int, added uint32) error {
	wrongIndex, found, err := d.findWrong(words, seed, added)
	if err != nil {
		return err
	}

	// The host reads some words too. Otherwise a driver that dropped every launch would pass.
	for _, index := range []int{0, words.Len - 1, wrongIndex} {
		got, err := words.Slice(index, index+1).Download()
		if err != nil {
			return err
		}

		if want := kernels.Pattern(index, seed) + added; got[0] != want {
			return wrongWordError(what, index, got[0], want)
		}
	}

	if found {
		return fmt.Errorf("a word of %s is wrong", what)
	}

	return nil
}

// findWrong has the device look for a wrong word. It gives only the low 31 bits of the word's index.
func (d *Device) findWrong(words cuda.Buffer[uint32], seed int, added uint32) (index int, found bool, err error) {
	answer := []uint32{0} // 0 for none, or else one more than the index
	search := func() error {
		return d.Launch(d.kernels["find_wrong"], words.Len, d.wrongIndex, words, int64(words.Len), seed,
			int(int32(added)))
	}

	err = cuda.InOrder(
		func() error { return d.wrongIndex.Upload(answer) },
		search,
		d.Synchronize,
		func() error { return d.wrongIndex.Read(answer) },
	)
	if err != nil || answer[0] == 0 {
		return 0, false, err
	}

	return int(answer[0]) - 1, true, nil
}

// CheckHost fails unless each word is its pattern. The error calls the words what.
func CheckHost(what string, words []uint32, seed int) error {
	for index, got := range words {
		if want := kernels.Pattern(index, seed); got != want {
			return wrongWordError(what, index, got, want)
		}
	}

	return nil
}

func wrongWordError(what string, index int, got, want uint32) error {
	return fmt.Errorf("word %d of %s is %#x, and should be %#x", index, what, got, want)
}

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int {
	return (n + unit - 1) / unit * unit
}
