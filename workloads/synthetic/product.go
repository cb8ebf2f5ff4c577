package synthetic

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
)

// Tile is the side of the square that one thread computes. A [Product]'s Rows and Columns must be multiples of it.
const Tile = 8

// The vector of Freivalds' test has whole numbers from 1 to maxWeight.
const (
	maxWeight  = 1024
	weightSeed = -1
)

// Product is the shape of a product of two matrices: Rows × Depth on the left, and Depth × Columns
// on the right. The left one is stored transposed.
type Product struct{ Rows, Depth, Columns int }

// FLOPs returns the number of its multiplications and additions.
func (p Product) FLOPs() float64 {
	return 2 * float64(p.Rows) * float64(p.Depth) * float64(p.Columns)
}

// Multiply appends the launch of a product.
func (d *Device) Multiply(s *cuda.Sequence, p Product, result, left, right cuda.Buffer[float32]) {
	rowTiles := p.Rows / Tile
	columnTiles := p.Columns / Tile

	s.Launch(d.kernels["multiply"], rowTiles*columnTiles, result, left, right, rowTiles, columnTiles, p.Depth)
}

// Check fails unless the result is the product of what [Device.FillSmall] writes for the two seeds.
//
// It uses Freivalds' test: it multiplies a vector that has no zero by the result, and by the two
// factors in turn, and compares. That takes quadratic time, where the product takes cubic. All the
// values are whole numbers, so the comparison is exact.
func (p Product) Check(ctx context.Context, result cuda.Buffer[float32], leftSeed, rightSeed int) error {
	got, err := result.Download()
	if err != nil {
		return err
	}

	weights := make([]float64, p.Columns)
	for column := range weights {
		weights[column] = float64(1 + kernels.Pattern(column, weightSeed)%maxWeight)
	}

	wanted, err := p.weightedRowSums(ctx, weights, leftSeed, rightSeed)
	if err != nil {
		return err
	}

	for row, want := range wanted {
		if err := ctx.Err(); err != nil {
			return err
		}

		sum := 0.0
		for column, weight := range weights {
			sum += weight * float64(got[row*p.Columns+column])
		}
		if sum != want {
			return fmt.Errorf("row %d of the product has the weighted sum %g, and should have %g", row, sum, want)
		}
	}

	return nil
}

// weightedRowSums returns left × (right × weights).
func (p Product) weightedRowSums(ctx context.Context, weights []float64, leftSeed, rightSeed int) ([]float64, error) {
	sums := make([]float64, p.Rows)
	for k := range p.Depth {
		if err := ctx.Err(); err != nil {
			return nil, err
		}

		weighted := 0.0
		for column, weight := range weights {
			weighted += weight * float64(SmallInteger(k*p.Columns+column, rightSeed))
		}
		for row := range sums {
			sums[row] += weighted * float64(SmallInteger(k*p.Rows+row, leftSeed))
		}
	}

	return sums, nil
}
