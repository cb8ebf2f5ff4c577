package rvq

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// This file is the reference that a step's results are checked against. It shares no arithmetic
// with the kernels: it subtracts vectors in float64, where they expand the square in float32.
//
// It does not compute an answer of its own, because one near-tie decided the other way would change
// every later choice. It follows the device's choices, and checks that each was right within rounding.

const float32Epsilon = 1.0 / (1 << 24)

// problem is a step's input.
type problem struct {
	Shape
	points    []float32 // [batch][dim]
	codebooks []float32 // [stage][centroid][dim]
}

// answer is a step's output.
type answer struct {
	assignments []int32   // one for each stage; see Shape.assignmentLen
	residuals   []float32 // [batch][dim]
	statistics  []float32 // nil, or those of each stage; see Shape.stageStatisticsLen
}

// row returns one row of a slice that holds rows of this length.
func row[T any](values []T, index, length int) []T {
	return values[index*length:][:length]
}

// check returns an error that describes a mistake in the answer, if it has any.
func (p problem) check(method Method, got answer) error {
	points := slices.Clone(p.points)

	for index := range p.Stages {
		assignment := row(got.assignments, index, p.assignmentLen())
		s := stage{
			Shape:    p.Shape,
			points:   points,
			codebook: row(p.codebooks, index, p.codebookLen()),
			labels:   assignment[:p.Batch],
			taken:    assignment[p.Batch:],
		}

		if err := s.checkAssignment(method); err != nil {
			return fmt.Errorf("stage %d: %w", index, err)
		}

		if got.statistics != nil {
			if err := s.checkStatistics(row(got.statistics, index, p.stageStatisticsLen())); err != nil {
				return fmt.Errorf("stage %d: %w", index, err)
			}
		}

		s.subtractCentroids()
	}

	// A subtraction rounds the same way on every device, so the residuals must match exactly.
	for i, want := range points {
		if got.residuals[i] != want {
			return fmt.Errorf("the residual of point %d is %g in dimension %d, not %g",
				i/p.Dim, got.residuals[i], i%p.Dim, want)
		}
	}

	return nil
}

// stage is one stage's input, and the device's assignment for it.
type stage struct {
	Shape
	points   []float32
	codebook []float32
	labels   []int32 // each point's centroid
	taken    []int32 // for each point, whether a centroid took it in its turn

	// The rounding error of a device's distance is at most its point's tolerance plus its centroid's.
	pointTolerances    []float64
	centroidTolerances []float64
}

func (s *stage) point(index int) []float32 {
	return row(s.points, index, s.Dim)
}

func (s *stage) centroid(index int) []float32 {
	return row(s.codebook, index, s.Dim)
}

// subtractCentroids turns the points into the next stage's.
func (s *stage) subtractCentroids() {
	for point, label := range s.labels {
		coordinates := s.point(point)
		for d, value := range s.centroid(int(label)) {
			coordinates[d] -= value
		}
	}
}

// squaredDistance is where a check spends its time. It keeps two sums, so that one addition need not
// wait for the previous one.
func squaredDistance(a, b []float32) float64 {
	b = b[:len(a)]

	var evenSum, oddSum float64
	i := 0
	for ; i+1 < len(a); i += 2 {
		even := float64(a[i]) - float64(b[i])
		odd := float64(a[i+1]) - float64(b[i+1])
		evenSum += even * even
		oddSum += odd * odd
	}

	if i < len(a) {
		last := float64(a[i]) - float64(b[i])
		evenSum += last * last
	}

	return evenSum + oddSum
}

// tolerances returns each vector's share of the rounding error in a float32 distance. That grows
// with the vector's squared norm, and with the number of operations.
func (s *stage) tolerances(vectors []float32) []float64 {
	origin := make([]float32, s.Dim)
	relativeError := 2 * float64(s.Dim+3) * float32Epsilon

	var tolerances []float64
	for vector := range slices.Chunk(vectors, s.Dim) {
		tolerances = append(tolerances, relativeError*squaredDistance(vector, origin))
	}

	return tolerances
}

// distanceBounds returns the range of distances that a device could have computed for the pair.
func (s *stage) distanceBounds(point, centroid int) (lower, upper float64) {
	distance := squaredDistance(s.point(point), s.centroid(centroid))
	tolerance := s.pointTolerances[point] + s.centroidTolerances[centroid]

	return distance - tolerance, distance + tolerance
}

func (s *stage) checkAssignment(method Method) error {
	s.pointTolerances = s.tolerances(s.points)
	s.centroidTolerances = s.tolerances(s.codebook)

	picks := make([][]int, s.Centroids)
	for point, label := range s.labels {
		if label < 0 || int(label) >= s.Centroids {
			return fmt.Errorf("point %d has label %d, which is no centroid", point, label)
		}
		if s.taken[point] != 0 {
			picks[label] = append(picks[label], point)
		}
	}

	quota := 0
	if method == Balanced {
		quota = s.quota()
	}

	err := inParallel(s.Centroids, func(centroid int) error {
		stillFree := max(0, s.Batch-centroid*quota)

		return s.checkTurn(centroid, picks[centroid], min(quota, stillFree))
	})
	if err != nil {
		return err
	}

	return inParallel(s.Batch, s.checkNearest)
}

// checkTurn checks that a centroid took the right number of points, and left no free point that was nearer.
func (s *stage) checkTurn(centroid int, picks []int, wantCount int) error {
	if len(picks) != wantCount {
		return fmt.Errorf("centroid %d took %d points, not %d", centroid, len(picks), wantCount)
	}
	if len(picks) == 0 {
		return nil
	}

	farthestPick := -1
	farthest := math.Inf(-1)
	for _, point := range picks {
		if lower, _ := s.distanceBounds(point, centroid); lower > farthest {
			farthestPick = point
			farthest = lower
		}
	}

	for point := range s.Batch {
		takenByNow := s.taken[point] != 0 && int(s.labels[point]) <= centroid
		if takenByNow {
			continue
		}

		if _, upper := s.distanceBounds(point, centroid); upper < farthest {
			return fmt.Errorf("centroid %d took point %d at distance %.6g, but point %d was free at %.6g",
				centroid, farthestPick, farthest, point, upper)
		}
	}

	return nil
}

// checkNearest checks that a point which no centroid took has got its nearest one.
func (s *stage) checkNearest(point int) error {
	if s.taken[point] != 0 {
		return nil
	}

	chosen := int(s.labels[point])
	lower, _ := s.distanceBounds(point, chosen)

	for centroid := range s.Centroids {
		if _, upper := s.distanceBounds(point, centroid); upper < lower {
			return fmt.Errorf("point %d took centroid %d at distance %.6g, but centroid %d is at %.6g",
				point, chosen, lower, centroid, upper)
		}
	}

	return nil
}

func (s *stage) checkStatistics(got []float32) error {
	counts := make([]float64, s.Centroids)
	sums := make([]float64, s.codebookLen())
	magnitudes := make([]float64, s.codebookLen())

	for point, label := range s.labels {
		counts[label]++
		for d, value := range s.point(point) {
			i := int(label)*s.Dim + d
			sums[i] += float64(value)
			magnitudes[i] += math.Abs(float64(value))
		}
	}

	gotCounts := got[:s.Centroids]
	for centroid, want := range counts {
		if float64(gotCounts[centroid]) != want {
			return fmt.Errorf("centroid %d has a count of %g, not %g", centroid, gotCounts[centroid], want)
		}
	}

	gotSums := got[s.Centroids:]
	for i, want := range sums {
		centroid := i / s.Dim
		if !sumMatches(gotSums[i], want, magnitudes[i], counts[centroid]) {
			return fmt.Errorf("centroid %d has a sum of %g in dimension %d, not %g",
				centroid, gotSums[i], i%s.Dim, want)
		}
	}

	return nil
}

// sumMatches reports whether got could be the float32 sum, in any order, of terms whose exact sum is
// want and whose absolute values sum to magnitude. NaN never matches.
func sumMatches(got float32, want, magnitude, terms float64) bool {
	return math.Abs(float64(got)-want) <= (terms+2)*float32Epsilon*magnitude
}

// inParallel calls check for each index from 0 to count-1, on all CPUs. It stops early at an error,
// and returns it. If there are several, it returns any one of them.
func inParallel(count int, check func(index int) error) error {
	var claimed atomic.Int64
	var failure atomic.Pointer[error]

	work := func() {
		for failure.Load() == nil {
			index := int(claimed.Add(1)) - 1
			if index >= count {
				return
			}

			if err := check(index); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	}

	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(work)
	}
	workers.Wait()

	if err := failure.Load(); err != nil {
		return *err
	}

	return nil
}
