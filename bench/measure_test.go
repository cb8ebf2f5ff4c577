package main

import "testing"

func TestEachMeasurementFollowsEachOtherEquallyOften(t *testing.T) {
	for count := 2; count <= 7; count++ {
		follows := map[[2]int]int{}
		for round := range 2 * count {
			order := balancedOrder(round, count)
			for place := 1; place < count; place++ {
				follows[[2]int{order[place-1], order[place]}]++
			}
		}

		for pair, times := range follows {
			if pair[0] == pair[1] || times != 2 {
				t.Errorf("of %d measurements, %d follows %d %d times, want twice", count, pair[1], pair[0], times)
			}
		}
	}
}
