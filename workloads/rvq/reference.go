package rvq

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// The reference shares no arithmetic with the kernels: it takes differences in float64, where they
// expand the square in float32. It follows the device's choices and checks each, rather than making
// its own, since one near-tie decided the other way would change every later choice.

const float32Epsilon = 1.0 / (1 << 24)

// problem is a step's input: points as [batch][dim], codebooks as [stage][centroid][dim].
type problem struct {
	Shape
	points, codebooks []float32
}

// answer is a step's output.
type answer struct {
	assignments []int32   // for each stage: every point's label, then whether a centroid's turn took it
	residuals   []float32 // [batch][dim]
	statistics  []float32 // optional; for each stage: counts, then sums as [centroid][dim]
}

func (p problem) check(method Method, got answer) error {
	points := slices.Clone(p.points)
	for index := range p.Stages {
		s := stage{
			Shape: p.Shape, points: points, codebook: p.codebooks[index*p.Centroids*p.Dim:][:p.Centroids*p.Dim],
			labels: got.assignments[2*index*p.Batch:][:p.Batch], taken: got.assignments[(2*index+1)*p.Batch:][:p.Batch],
		}
		err := s.checkAssignment(method)
		if err == nil && got.statistics != nil {
			err = s.checkStatistics(got.statistics[index*p.Centroids*(1+p.Dim):])
		}
		if err != nil {
			return fmt.Errorf("stage %d: %w", index, err)
		}
		for i := range points {
			points[i] -= s.centroid(int(s.labels[i/p.Dim]))[i%p.Dim]
		}
	}
	for i, want := range points {
		if got.residuals[i] != want { // subtraction rounds alike everywhere
			return fmt.Errorf("the residual of point %d is %g in dimension %d, not %g", i/p.Dim, got.residuals[i], i%p.Dim, want)
		}
	}
	return nil
}

type stage struct {
	Shape
	points, codebook []float32
	labels, taken    []int32

	pointSlack, centroidSlack []float64 // each vector's share of the rounding error in a device's distance
}

func (s *stage) point(p int) []float32    { return s.points[p*s.Dim:][:s.Dim] }
func (s *stage) centroid(c int) []float32 { return s.codebook[c*s.Dim:][:s.Dim] }

func squaredDistance(a, b []float32) float64 {
	var even, odd float64
	b = b[:len(a)]
	i := 0
	for ; i+1 < len(a); i += 2 {
		x, y := float64(a[i])-float64(b[i]), float64(a[i+1])-float64(b[i+1])
		even, odd = even+x*x, odd+y*y
	}
	if i < len(a) {
		x := float64(a[i]) - float64(b[i])
		even += x * x
	}
	return even + odd
}

func (s *stage) slackOf(vectors []float32) []float64 {
	origin := make([]float32, s.Dim)
	var slack []float64
	for vector := range slices.Chunk(vectors, s.Dim) {
		slack = append(slack, 2*float64(s.Dim+3)*float32Epsilon*squaredDistance(vector, origin))
	}
	return slack
}

// bounds returns the least and the most that a device could have made of a distance.
func (s *stage) bounds(p, c int) (least, most float64) {
	distance, slack := squaredDistance(s.point(p), s.centroid(c)), s.pointSlack[p]+s.centroidSlack[c]
	return distance - slack, distance + slack
}

func (s *stage) checkAssignment(method Method) error {
	s.pointSlack, s.centroidSlack = s.slackOf(s.points), s.slackOf(s.codebook)
	picks := make([][]int, s.Centroids)
	for p, label := range s.labels {
		if label < 0 || int(label) >= s.Centroids {
			return fmt.Errorf("point %d has label %d, which is no centroid", p, label)
		}
		if s.taken[p] != 0 {
			picks[label] = append(picks[label], p)
		}
	}
	quota := 0
	if method == Balanced {
		quota = s.quota()
	}
	if err := inParallel(s.Centroids, func(c int) error {
		return s.checkTurn(c, picks[c], min(quota, max(0, s.Batch-c*quota)))
	}); err != nil {
		return err
	}
	return inParallel(s.Batch, s.checkNearest)
}

// checkTurn checks that a centroid took its due, and left no nearer point that was still free.
func (s *stage) checkTurn(c int, picks []int, due int) error {
	if len(picks) != due {
		return fmt.Errorf("centroid %d took %d points, not %d", c, len(picks), due)
	}
	farthest, farthestPoint := math.Inf(-1), -1
	for _, p := range picks {
		if least, _ := s.bounds(p, c); least > farthest {
			farthest, farthestPoint = least, p
		}
	}
	for p := 0; due > 0 && p < s.Batch; p++ {
		if s.taken[p] != 0 && int(s.labels[p]) <= c {
			continue
		}
		if _, most := s.bounds(p, c); most < farthest {
			return fmt.Errorf("centroid %d took point %d at distance %.6g, but point %d was free at %.6g", c, farthestPoint, farthest, p, most)
		}
	}
	return nil
}

func (s *stage) checkNearest(p int) error {
	if s.taken[p] != 0 {
		return nil
	}
	least, _ := s.bounds(p, int(s.labels[p]))
	for c := range s.Centroids {
		if _, most := s.bounds(p, c); most < least {
			return fmt.Errorf("point %d took centroid %d at distance %.6g, but centroid %d is at %.6g", p, s.labels[p], least, c, most)
		}
	}
	return nil
}

func (s *stage) checkStatistics(got []float32) error {
	counts := make([]float64, s.Centroids)
	sums, magnitudes := make([]float64, s.Centroids*s.Dim), make([]float64, s.Centroids*s.Dim)
	for p, label := range s.labels {
		counts[label]++
		for d, value := range s.point(p) {
			sums[int(label)*s.Dim+d] += float64(value)
			magnitudes[int(label)*s.Dim+d] += math.Abs(float64(value))
		}
	}
	for c, want := range counts {
		if float64(got[c]) != want {
			return fmt.Errorf("centroid %d has a count of %g, not %g", c, got[c], want)
		}
	}
	for i, want := range sums {
		if !sumMatches(got[s.Centroids+i], want, magnitudes[i], counts[i/s.Dim]) {
			return fmt.Errorf("centroid %d has a sum of %g in dimension %d, not %g", i/s.Dim, got[s.Centroids+i], i%s.Dim, want)
		}
	}
	return nil
}

// sumMatches allows for adding the terms in float32 in any order. NaN never matches.
func sumMatches(got float32, want, magnitude, terms float64) bool {
	return math.Abs(float64(got)-want) <= (terms+2)*float32Epsilon*magnitude
}

// inParallel calls check for 0 to count-1, and returns one of the errors, if any.
func inParallel(count int, check func(int) error) error {
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				if err := check(i); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	workers.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
