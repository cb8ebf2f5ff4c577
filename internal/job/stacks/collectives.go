package stacks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxSides is how many different answers a finding lists.
const maxSides = 3

// finding is a difference between ranks that should be alike.
type finding struct {
	text     string
	suspects []int
	// isMismatch says that ranks have done different things, which is a cause. That some are behind may be an effect.
	isMismatch bool
}

// firstUnfinished returns the oldest operation that a rank has called and that has not finished.
func firstUnfinished(rank Rank) (oldest Operation, found bool) {
	for _, group := range rank.ProcessGroups {
		for _, operation := range group.Operations {
			if !operation.Finished && (!found || operation.CalledNS < oldest.CalledNS) {
				oldest, found = operation, true
			}
		}
	}

	return oldest, found
}

// member is one rank's record of a process group.
type member struct {
	rank int
	ProcessGroup
}

func (m member) collective(sequence int) (Operation, bool) {
	index := slices.IndexFunc(m.Operations, func(operation Operation) bool { return operation.Sequence == sequence })
	if index < 0 {
		return Operation{}, false
	}

	return m.Operations[index], true
}

// compareCollectives returns what is wrong in each process group, the most telling first.
func compareCollectives(ranks []Rank) []finding {
	groups := map[string][]member{}

	for _, rank := range ranks {
		for _, group := range rank.ProcessGroups {
			groups[group.Name] = append(groups[group.Name], member{rank.Rank, group})
		}
	}

	var mismatches, lags, others []finding

	for _, name := range slices.Sorted(maps.Keys(groups)) {
		switch found, isFound := compareGroup(groups[name]); {
		case !isFound:
		case found.isMismatch:
			mismatches = append(mismatches, found)
		case len(found.suspects) > 0:
			lags = append(lags, found)
		default:
			others = append(others, found)
		}
	}

	slices.SortStableFunc(lags, func(a, b finding) int { return cmp.Compare(len(a.suspects), len(b.suspects)) })

	return slices.Concat(mismatches, lags, others)
}

// compareGroup looks at a group's first collective that has not finished everywhere.
func compareGroup(members []member) (finding, bool) {
	var unfinished []int

	for _, m := range members {
		for _, operation := range m.Operations {
			if !operation.Finished && operation.Sequence > 0 {
				unfinished = append(unfinished, operation.Sequence)
			}
		}
	}

	if len(unfinished) == 0 {
		return finding{}, false
	}

	stuck := slices.Min(unfinished)

	// Collectives that do not match may still finish, and leave a later one stuck.
	const lookBack = 8

	for sequence := max(1, stuck-lookBack); sequence <= stuck; sequence++ {
		if found, differs := findMismatch(members, sequence); differs {
			return found, true
		}
	}

	return findLag(members, stuck), true
}

// signature is what must be the same in every rank's call. Other collectives' inputs may differ by design.
func (o Operation) signature() string {
	if o.Name == "all_reduce" || o.Name == "broadcast" {
		return o.Name + o.Input
	}

	return o.Name
}

func findMismatch(members []member, sequence int) (finding, bool) {
	bySignature := map[string][]int{}
	examples := map[string]Operation{}
	names := map[string]bool{}
	title := ""

	for _, m := range members {
		if operation, isKnown := m.collective(sequence); isKnown {
			bySignature[operation.signature()] = append(bySignature[operation.signature()], m.rank)
			examples[operation.signature()] = operation
			names[operation.Name] = true
			title = m.title()
		}
	}

	if len(bySignature) < 2 {
		return finding{}, false
	}

	signatures := smallestFirst(bySignature)

	var sides []string

	for _, signature := range signatures {
		operation := examples[signature]

		call := operation.Name
		if len(names) == 1 {
			call += " of " + operation.Input
		}

		call = atCaller(call, Stack{operation.Caller})
		sides = append(sides, nameRanks(bySignature[signature])+" called "+call)
	}

	return finding{
		text:       fmt.Sprintf("collective %d of %s differs: %s", sequence, title, listSides(sides)),
		suspects:   allButLargest(bySignature, signatures),
		isMismatch: true,
	}, true
}

func findLag(members []member, sequence int) finding {
	var (
		behind  []int
		reached Operation
		title   string // a member that has called nothing does not know it
	)

	for _, m := range members {
		if m.Called < sequence {
			behind = append(behind, m.rank)
		} else if operation, isKnown := m.collective(sequence); isKnown {
			reached = operation
			title = m.title()
		}
	}

	collective := fmt.Sprintf("collective %d of %s", sequence, title)
	call := atCaller(reached.Name, Stack{reached.Caller})

	if len(behind) == 0 {
		return finding{text: "every rank that answered has called " + collective + ", and it has not finished: " + call}
	}

	return finding{
		text:     join(nameRanks(behind), agree(behind, "has", "have"), "not reached", collective+":", call),
		suspects: behind,
	}
}

func (g ProcessGroup) title() string {
	switch g.Description {
	case "default_pg":
		return "the default group"
	case "", "undefined":
		return "group " + g.Name
	default:
		return fmt.Sprintf("group %s (%s)", g.Name, g.Description)
	}
}

// compareCounters returns the first of a workload's counters on which its ranks differ.
func compareCounters(ranks []Rank) []finding {
	for _, name := range []string{"collectives", "steps"} {
		byValue := map[uint64][]int{}

		for _, rank := range ranks {
			if value, isCounted := rank.Counters[name]; isCounted {
				byValue[value] = append(byValue[value], rank.Rank)
			}
		}

		if len(byValue) < 2 {
			continue
		}

		values := smallestFirst(byValue)

		var sides []string
		for _, value := range values {
			sides = append(sides, fmt.Sprintf("%d on %s", value, nameRanks(byValue[value])))
		}

		return []finding{{text: name + " begun: " + listSides(sides), suspects: allButLargest(byValue, values)}}
	}

	return nil
}

// smallestFirst returns the keys, by how many ranks each has.
func smallestFirst[K cmp.Ordered](ranksBy map[K][]int) []K {
	return slices.SortedFunc(maps.Keys(ranksBy), func(a, b K) int {
		return cmp.Or(cmp.Compare(len(ranksBy[a]), len(ranksBy[b])), cmp.Compare(a, b))
	})
}

// allButLargest returns the ranks of the minorities. In a tie, there is none.
func allButLargest[K comparable](ranksBy map[K][]int, smallestFirst []K) []int {
	largest := len(ranksBy[smallestFirst[len(smallestFirst)-1]])

	var ranks []int

	for _, key := range smallestFirst {
		if len(ranksBy[key]) < largest {
			ranks = append(ranks, ranksBy[key]...)
		}
	}

	return ranks
}

// listSides keeps the smallest sides and the largest.
func listSides(sides []string) string {
	if len(sides) > maxSides {
		sides = slices.Concat(sides[:maxSides-1], []string{"..."}, sides[len(sides)-1:])
	}

	return strings.Join(sides, "; ")
}
