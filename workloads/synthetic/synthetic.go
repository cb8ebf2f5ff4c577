// Package synthetic is what the workloads on made-up data share: seeded values that the device
// makes and the host can work out again, and a matrix product whose answer is exact.
package synthetic

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
)

// Device is a rank's device with the kernels loaded. Its methods queue work on the current stream.
type Device struct {
	*cuda.Context
	kernels map[string]cuda.Kernel
	wrong   cuda.Buffer[uint32]
}

// Open opens the rank's device.
func Open(rank *plugins.Rank) (*Device, error) {
	gpu, err := device.Open(rank)
	if err != nil {
		return nil, err
	}
	d := &Device{Context: gpu}
	d.kernels, err = gpu.Kernels(kernels.Synthetic(), "pattern", "small_integers", "find_wrong", "increment", "multiply")
	d.wrong = cuda.Allocate[uint32](gpu, 1, &err)
	return d, err
}

// SmallInteger is what [Device.FillSmall] puts at an index.
func SmallInteger(index, seed int) float32 { return float32(int(kernels.Pattern(index, seed)%7) - 3) }

// Fill writes [kernels.Pattern].
func (d *Device) Fill(to cuda.Buffer[uint32], seed int) error {
	return d.Launch(d.kernels["pattern"], to.Len, to, int64(to.Len), seed)
}

// FillSmall writes whole numbers from -3 to 3.
func (d *Device) FillSmall(to cuda.Buffer[float32], seed int) error {
	return d.Launch(d.kernels["small_integers"], to.Len, to, int64(to.Len), seed)
}

// Increment describes a launch that adds one to each word. Their count must be a multiple of 4.
func (d *Device) Increment(s *cuda.Sequence, words cuda.Buffer[uint32]) {
	s.Launch(d.kernels["increment"], words.Len/4, words, int64(words.Len/4))
}

// Check waits for the current stream, and fails unless each word is its pattern plus added.
func (d *Device) Check(what string, words cuda.Buffer[uint32], seed int, added uint32) error {
	wrong := []uint32{0}
	err := cuda.InOrder(
		func() error { return d.wrong.Upload(wrong) },
		func() error {
			return d.Launch(d.kernels["find_wrong"], words.Len, d.wrong, words, int64(words.Len), seed, int(int32(added)))
		},
		d.Synchronize,
		func() error { return d.wrong.Read(wrong) })
	if err != nil {
		return err
	}
	// The host looks too, or a driver that dropped every launch would pass.
	for _, at := range []int{0, words.Len - 1, max(0, int(wrong[0])-1)} {
		got := []uint32{0}
		if err := words.Slice(at, at+1).Read(got); err != nil {
			return err
		} else if want := kernels.Pattern(at, seed) + added; got[0] != want {
			return fmt.Errorf("word %d of %s is %#x, and should be %#x", at, what, got[0], want)
		}
	}
	if wrong[0] != 0 {
		return fmt.Errorf("a word of %s is wrong", what)
	}
	return nil
}

// CheckHost fails unless each word is its pattern.
func CheckHost(what string, words []uint32, seed int) error {
	for at, got := range words {
		if want := kernels.Pattern(at, seed); got != want {
			return fmt.Errorf("word %d of %s is %#x, and should be %#x", at, what, got, want)
		}
	}
	return nil
}

// Tile divides both sides of a [Product].
const Tile = 8

// Product is the shape of a product of Rows × Depth and Depth × Columns. Its left factor is stored transposed.
type Product struct{ Rows, Depth, Columns int }

// FLOPs counts its multiplications and additions.
func (p Product) FLOPs() float64 { return 2 * float64(p.Rows) * float64(p.Depth) * float64(p.Columns) }

// Multiply describes the launch of a product.
func (d *Device) Multiply(s *cuda.Sequence, p Product, result, left, right cuda.Buffer[float32]) {
	s.Launch(d.kernels["multiply"], p.Rows/Tile*(p.Columns/Tile), result, left, right, p.Rows/Tile, p.Columns/Tile, p.Depth)
}

// Check fails unless the result is the product of what [Device.FillSmall] writes for the two seeds.
// It multiplies both sides by a vector with no zero in it (Freivalds' test), which takes a square of
// the size and not a cube; and, all being whole numbers, it is exact.
func (p Product) Check(ctx context.Context, result cuda.Buffer[float32], leftSeed, rightSeed int) error {
	got, err := result.Download()
	if err != nil {
		return err
	}
	weights, wanted := make([]float64, p.Columns), make([]float64, p.Rows)
	for column := range weights {
		weights[column] = float64(1 + kernels.Pattern(column, -1)%1024)
	}
	for k := 0; k < p.Depth && ctx.Err() == nil; k++ {
		weighted := 0.0
		for column, weight := range weights {
			weighted += weight * float64(SmallInteger(k*p.Columns+column, rightSeed))
		}
		for row := range wanted {
			wanted[row] += weighted * float64(SmallInteger(k*p.Rows+row, leftSeed))
		}
	}
	for row := 0; row < p.Rows && ctx.Err() == nil; row++ {
		sum := 0.0
		for column, weight := range weights {
			sum += weight * float64(got[row*p.Columns+column])
		}
		if sum != wanted[row] {
			return fmt.Errorf("row %d of the product has the weighted sum %g, and should have %g", row, sum, wanted[row])
		}
	}
	return ctx.Err()
}

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
