package rvq

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// On a line: centroids at 0 and 10, and five points, so that each centroid takes two and one is left over.
func workedExample() (problem, answer) {
	return problem{Shape{Batch: 5, Dim: 1, Stages: 1, Centroids: 2}, []float32{1, 2, 3, 4, 9}, []float32{0, 10}},
		answer{
			assignments: []int32{0, 0, 0, 1, 1 /* taken: */, 1, 1, 0, 1, 1},
			residuals:   []float32{1, 2, 3, -6, -1},
			statistics:  []float32{3, 2, 6, 13},
		}
}

func TestTheReferenceRejectsEachKindOfWrongAnswer(t *testing.T) {
	if p, right := workedExample(); p.check(Balanced, right) != nil {
		t.Fatal(p.check(Balanced, right))
	}
	for want, spoil := range map[string]func(answer){
		"point 1 was free":         func(a answer) { a.assignments[6], a.assignments[7] = 0, 1 },
		"took 3 points, not 2":     func(a answer) { a.assignments[7] = 1 },
		"point 2 took centroid 1":  func(a answer) { a.assignments[2] = 1 },
		"which is no centroid":     func(a answer) { a.assignments[0] = -1 },
		"residual of point 4":      func(a answer) { a.residuals[4] = float32(math.NaN()) },
		"a count of 2, not 3":      func(a answer) { a.statistics[0] = 2 },
		"centroid 1 has a sum of ": func(a answer) { a.statistics[3] = 13.001 },
	} {
		p, got := workedExample()
		spoil(got)
		if err := p.check(Balanced, got); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if p, balanced := workedExample(); p.check(Nearest, balanced) == nil {
		t.Error("a balanced answer passes for the nearest one")
	}
}

func TestATieMayGoEitherWay(t *testing.T) {
	p := problem{Shape{Batch: 1, Dim: 1, Stages: 1, Centroids: 2}, []float32{5}, []float32{0, math.Nextafter32(10, 11)}}
	for label, centroid := range p.codebooks {
		if err := p.check(Nearest, answer{assignments: []int32{int32(label), 0}, residuals: []float32{5 - centroid}}); err != nil {
			t.Error(err)
		}
	}
}

func TestEachRankDrawsItsOwnRepeatableData(t *testing.T) {
	if first := normals(randomFor(0), 4); !slices.Equal(first, normals(randomFor(0), 4)) || slices.Equal(first, normals(randomFor(1), 4)) {
		t.Error(first)
	}
}
