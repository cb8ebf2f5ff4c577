package collectives

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

// operationNames is indexed by collective.Operation.
var operationNames = []string{
	collective.AllReduce:     "all-reduce",
	collective.AllGather:     "all-gather",
	collective.ReduceScatter: "reduce-scatter",
	collective.Broadcast:     "broadcast",
	collective.AllToAll:      "all-to-all",
	collective.SendReceive:   "send-receive",
}

const inPlaceSuffix = "/in-place"

// A call is what one case measures: an operation at one size.
type call struct {
	operation collective.Operation
	floats    int // in the larger of its two buffers
	inPlace   bool
}

// name returns the case's name, which [parseCall] reads back.
func (c call) name() string {
	name := fmt.Sprintf("%s/%d", operationNames[c.operation], floatBytes*c.floats)
	if c.inPlace {
		return name + inPlaceSuffix
	}

	return name
}

func parseCall(name string) (call, error) {
	rest, inPlace := strings.CutSuffix(name, inPlaceSuffix)
	operationName, size, _ := strings.Cut(rest, "/")

	operation := slices.Index(operationNames, operationName)
	bytes, err := strconv.Atoi(size)
	if operation < 0 || err != nil {
		return call{}, fmt.Errorf("%q is not one of the planned cases", name)
	}

	return call{operation: collective.Operation(operation), floats: bytes / floatBytes, inPlace: inPlace}, nil
}

// isDividedAmongRanks reports whether the larger buffer consists of one equal part for each rank.
func (c call) isDividedAmongRanks() bool {
	switch c.operation {
	case collective.AllGather, collective.ReduceScatter, collective.AllToAll:
		return true
	default:
		return false
	}
}

func (c call) hasInPlaceForm() bool {
	return c.operation != collective.AllToAll && c.operation != collective.SendReceive
}

// busFactor is nccl-tests' ratio of bus bandwidth to algorithm bandwidth. Bus bandwidth is what each
// link carries, so it can be compared between jobs of different numbers of ranks.
func (c call) busFactor(ranks int) float64 {
	remoteFraction := float64(ranks-1) / float64(ranks)

	switch {
	case c.operation == collective.AllReduce:
		return 2 * remoteFraction
	case c.isDividedAmongRanks():
		return remoteFraction
	default:
		return 1
	}
}

// check compares a rank's result with what it should be, if each rank sent the small integers that
// are seeded by its own number.
func (c call) check(got []float32, rank, ranks int) error {
	var wrong plugins.WrongValues
	for i, value := range got {
		want := c.expected(i, rank, ranks)
		if value == want {
			continue
		}

		if wrong.Count == 0 {
			wrong.First = fmt.Sprintf("element %d is %g, and should be %g", i, value, want)
		}
		wrong.Count++
	}

	if wrong.Count > 0 {
		return &wrong
	}

	return nil
}

// expected returns element i of a rank's result.
func (c call) expected(i, rank, ranks int) float32 {
	partLen := c.floats / ranks

	switch c.operation {
	case collective.AllGather:
		return sentBy(i/partLen, i%partLen)
	case collective.ReduceScatter:
		return sumOverRanks(rank*partLen+i, ranks)
	case collective.Broadcast:
		return sentBy(0, i)
	case collective.AllToAll:
		return sentBy(i/partLen, rank*partLen+i%partLen)
	case collective.SendReceive:
		previous := (rank + ranks - 1) % ranks

		return sentBy(previous, i)
	default:
		return sumOverRanks(i, ranks)
	}
}

// sentBy returns element i of what a rank sends.
func sentBy(rank, i int) float32 {
	return synthetic.SmallInteger(i, rank)
}

func sumOverRanks(i, ranks int) float32 {
	var sum float32
	for rank := range ranks {
		sum += sentBy(rank, i)
	}

	return sum
}
