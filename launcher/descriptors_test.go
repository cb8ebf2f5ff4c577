package launcher

import (
	"slices"
	"testing"
)

func TestOnlyInheritedDescriptorsInForkExecsWayJoinTheTable(t *testing.T) {
	for _, test := range []struct {
		inherited, want []int
	}{
		{inherited: []int{255}, want: nil},
		{inherited: []int{12}, want: nil},
		{inherited: []int{1, 3, 255}, want: []int{1}},
		{inherited: []int{12, 31, 255}, want: []int{12, 31}},
		{inherited: []int{35, 42, 60}, want: []int{35, 42}},
	} {
		var table descriptorTable

		table.set(0, 20)
		table.set(3, 30)
		table.protect(test.inherited)

		var kept []int

		for childs, ours := range table {
			if ours == uintptr(childs) {
				kept = append(kept, childs)
			}
		}

		if !slices.Equal(kept, test.want) {
			t.Errorf("of %v, the table has %v, want %v", test.inherited, kept, test.want)
		}
	}
}
