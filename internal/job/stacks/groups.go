package stacks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/rendezvous"
)

// maxRanges is how many ranges of ranks a sentence lists.
const maxRanges = 8

// Group is the ranks that are in the same place.
type Group struct {
	Ranks []int    `json:"ranks"`
	Hosts []string `json:"hosts"`
	// Summary is a sentence such as "ranks 0-1, 3 wait in all_reduce (train.py:88)".
	Summary string `json:"summary"`
	// Waiting says that they wait for other ranks, and so are more likely victims than culprits.
	Waiting bool `json:"waiting"`

	example Rank // the one of them about which most is known
}

// groupRanks takes ranks in ascending order, and returns their groups with the likeliest culprit first.
// suspects are the ranks whose collectives differ from most others'.
func groupRanks(ranks []Rank, suspects map[int]bool) []*Group {
	var groups []*Group

	byKey := map[string]*Group{}

	for _, rank := range ranks {
		key := fmt.Sprint(keyOf(rank), suspects[rank.Rank])

		group := byKey[key]
		if group == nil {
			group = &Group{example: rank}
			byKey[key] = group
			groups = append(groups, group)
		}

		group.add(rank)
	}

	for _, group := range groups {
		group.Waiting = group.example.State == Normal && waitingPlace(group.example) != ""
		group.Summary = group.summarise()
	}

	slices.SortStableFunc(groups, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(a.tier(suspects), b.tier(suspects)), cmp.Compare(len(a.Ranks), len(b.Ranks)))
	})

	return groups
}

// Example returns the snapshot of one of the group's ranks.
func (g *Group) Example() Rank { return g.example }

func (g *Group) add(rank Rank) {
	g.Ranks = append(g.Ranks, rank.Rank)

	if rank.Host != "" && !slices.Contains(g.Hosts, rank.Host) {
		g.Hosts = append(g.Hosts, rank.Host)
	}

	if len(rank.Native) > len(g.example.Native) {
		g.example = rank
	}
}

// tier is lower for a group that is more likely to have caused the hang.
func (g *Group) tier(suspects map[int]bool) int {
	isSuspect := suspects[g.Ranks[0]]

	reasons := []bool{
		g.example.State != Normal && g.example.State != Exited,
		!g.Waiting && isSuspect,
		!g.Waiting && g.example.State != Exited,
		g.example.State == Exited,
		g.example.isIdle(), // it has left a call whose collective the others are still in
		isSuspect,
		true,
	}

	return slices.Index(reasons, true)
}

// keyOf is the same for ranks that are in the same place.
func keyOf(rank Rank) string {
	if len(rank.Threads) > 0 {
		rank.Native = nil // only one rank of a group has been sampled
	}

	if len(rank.stack()) > 0 {
		return fmt.Sprint(rank.State, rank.HoldsGIL, rank.Workload, waitingPlace(rank), rank.stack().key())
	}

	if rank.isIdle() {
		return fmt.Sprint(rank.State, waitingPlace(rank))
	}

	return fmt.Sprint(rank.State, placeOf(rank))
}

// key leaves out the frames inside the runtime, which differ between ranks that poll.
func (s Stack) key() string {
	inRuntime, callers := s.split()
	if len(callers) == 0 {
		callers = inRuntime
	}

	var key strings.Builder
	for _, frame := range callers {
		key.WriteString(frame.String())
	}

	return key.String()
}

// waitingPlace returns where a rank waits for other ranks, as "in all_reduce (train.py:88)", or "" if it does not.
func waitingPlace(rank Rank) string {
	inRuntime, callers := rank.stack().split()

	// NCCL's collectives return at once. The rank then waits for one at some later line.
	pending, hasPending := firstUnfinished(rank)
	if hasPending && pending.Caller.File != "" {
		return "in " + atCaller(pending.Name, Stack{pending.Caller})
	}

	for _, frame := range slices.Backward(slices.Concat(rank.Native, inRuntime)) {
		if frame.Origin == Communication {
			return "in " + atCaller(frame.Function, callers)
		}
	}

	switch {
	case hasPending:
		return "in " + atCaller(pending.Name, callers)
	case rank.isIdle():
		return "for the other ranks to finish"
	default:
		return ""
	}
}

// atCaller names a function of the runtime, with the application's line that called it.
func atCaller(function string, callers Stack) string {
	if len(callers) == 0 {
		return function
	}

	return Frame{Function: function, File: callers[0].File, Line: callers[0].Line}.String()
}

// placeOf returns where a rank is, as "in next_batch (data.py:41)", as exactly as that is known.
func placeOf(rank Rank) string {
	inRuntime, callers := rank.stack().split()
	named := slices.IndexFunc(inRuntime, Frame.isNamed)

	switch {
	case len(callers) > 0:
		return placeIn(callers)
	case rank.Workload != nil && rank.Workload.Call != "":
		return "in " + rank.Workload.Call
	case named >= 0:
		return fmt.Sprintf("in %s, inside %s", rank.Command, inRuntime[named])
	case rank.State != Normal:
		return ""
	case rank.KernelWait != "":
		return fmt.Sprintf("in %s, inside the kernel's %s", rank.Command, rank.KernelWait)
	default:
		return "in " + rank.Command
	}
}

func (f Frame) isNamed() bool { return f.Function != unknownFunction }

// placeIn takes a stack that begins with a frame of the application.
func placeIn(callers Stack) string {
	place := "in " + callers[0].String()
	if callers[0].Function == "<module>" {
		place = "at " + callers[0].location()
	}

	if own := slices.IndexFunc(callers, func(frame Frame) bool { return frame.Origin == User }); own > 0 {
		place += ", called from " + callers[own].location()
	}

	return place
}

func (g *Group) summarise() string {
	rank := g.example
	subject := nameRanks(g.Ranks)
	is := agree(g.Ranks, "is", "are")

	switch {
	case g.Waiting:
		return join(subject, agree(g.Ranks, "waits", "wait"), waitingPlace(rank))
	case rank.State == Exited:
		return join(subject, agree(g.Ranks, "has", "have"), "exited")
	case rank.State == Unreachable:
		return join(subject, is, "on a node that did not answer")
	}

	return join(subject, is, describeState(rank.Process), placeOf(rank)) + blockedInC(rank.Process)
}

func describeState(process Process) string {
	switch process.State {
	case Stopped:
		return "stopped (SIGSTOP)"
	case Traced:
		return "stopped by a debugger"
	case Uninterruptible:
		return join("blocked in the kernel", "("+cmp.Or(process.KernelWait, "state D")+")")
	case SwappedToDisk:
		return "swapped out to disk"
	case SwappedOffGPU:
		return "swapped out of the GPU"
	default:
		return ""
	}
}

// blockedInC returns the end of a sentence about a Python process that has called into C.
func blockedInC(process Process) string {
	if len(process.Threads) == 0 {
		return ""
	}

	var text string

	if _, callers := process.Native.split(); len(callers) > 0 {
		text = ", inside " + callers[0].String()
	}

	if process.HoldsGIL {
		text += ", holding the GIL"
	}

	return text
}

// nameRanks returns "rank 3" or "ranks 0-2, 5", and counts those for which there is no room.
func nameRanks(ranks []int) string {
	ranges := 1

	for i := 1; i < len(ranks); i++ {
		if ranks[i] != ranks[i-1]+1 {
			ranges++
		}

		if ranges > maxRanges {
			return fmt.Sprintf("%s and %d more", rendezvous.NameRanks(ranks[:i]), len(ranks)-i)
		}
	}

	return rendezvous.NameRanks(ranks)
}

func agree[T any](subjects []T, singular, plural string) string {
	if len(subjects) == 1 {
		return singular
	}

	return plural
}

// join puts blanks between those of the words that are not empty.
func join(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}
