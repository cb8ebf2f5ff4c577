package rvq

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// workedExample has five points on a line, and centroids at 0 and 10. In the balanced answer each
// centroid takes two points, and the middle one is left over.
func workedExample() (problem, answer) {
	p := problem{
		Shape:     Shape{Batch: 5, Dim: 1, Stages: 1, Centroids: 2},
		points:    []float32{1, 2, 3, 4, 9},
		codebooks: []float32{0, 10},
	}
	balanced := answer{
		assignments: []int32{
			0, 0, 0, 1, 1, // labels
			1, 1, 0, 1, 1, // taken
		},
		residuals: []float32{1, 2, 3, -6, -1},
		statistics: []float32{
			3, 2, // counts
			6, 13, // sums
		},
	}

	return p, balanced
}

func TestTheReferenceAcceptsAnAnswerOnlyForItsOwnMethod(t *testing.T) {
	p, balanced := workedExample()

	if err := p.check(Balanced, balanced); err != nil {
		t.Error(err)
	}
	if p.check(Nearest, balanced) == nil {
		t.Error("a balanced answer passes for the nearest one")
	}
}

func TestTheReferenceRejectsEachKindOfWrongAnswer(t *testing.T) {
	const taken = 5 // where the second half of the assignment starts

	mistakes := map[string]func(answer){
		"point 1 was free": func(a answer) {
			a.assignments[taken+1] = 0
			a.assignments[taken+2] = 1
		},
		"took 3 points, not 2":     func(a answer) { a.assignments[taken+2] = 1 },
		"point 2 took centroid 1":  func(a answer) { a.assignments[2] = 1 },
		"which is no centroid":     func(a answer) { a.assignments[0] = -1 },
		"residual of point 4":      func(a answer) { a.residuals[4] = float32(math.NaN()) },
		"a count of 2, not 3":      func(a answer) { a.statistics[0] = 2 },
		"centroid 1 has a sum of ": func(a answer) { a.statistics[3] = 13.001 },
	}

	for want, makeMistake := range mistakes {
		p, got := workedExample()
		makeMistake(got)

		err := p.check(Balanced, got)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestATieMayGoEitherWay(t *testing.T) {
	const point = 5
	p := problem{
		Shape:     Shape{Batch: 1, Dim: 1, Stages: 1, Centroids: 2},
		points:    []float32{point},
		codebooks: []float32{0, math.Nextafter32(10, 11)},
	}

	for label, centroid := range p.codebooks {
		got := answer{assignments: []int32{int32(label), 0}, residuals: []float32{point - centroid}}
		if err := p.check(Nearest, got); err != nil {
			t.Error(err)
		}
	}
}

func TestEachRankDrawsItsOwnRepeatableData(t *testing.T) {
	draw := func(rank int) []float32 { return normals(randomFor(rank), 4) }
	first := draw(0)

	if again := draw(0); !slices.Equal(first, again) {
		t.Errorf("rank 0 drew %v, and then %v", first, again)
	}
	if slices.Equal(first, draw(1)) {
		t.Errorf("ranks 0 and 1 both drew %v", first)
	}
}
