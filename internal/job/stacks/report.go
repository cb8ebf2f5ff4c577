package stacks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/gorun/gorun/units"
)

// These keep a report, and the line that introduces it, within a screen of 24 lines.
const (
	maxLines       = 22
	maxGroups      = 6
	maxFindings    = 3
	maxAsides      = 2 // other threads and child processes, for one group
	maxNotes       = 2
	maxFramesShown = 6
	maxLineLength  = 200
)

// Report explains a job's snapshots.
type Report struct {
	// Groups has the likeliest culprit first.
	Groups []*Group `json:"groups"`
	// Findings says how the ranks' collectives, or a workload's counters, differ.
	Findings []string `json:"findings"`
	Ranks    []Rank   `json:"ranks"`
}

// NewReport compares the ranks of a whole job.
func NewReport(ranks []Rank) Report {
	ranks = slices.SortedFunc(slices.Values(ranks), func(a, b Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	report := Report{Ranks: ranks, Findings: []string{}}

	findings := append(compareCollectives(ranks), compareCounters(ranks)...)
	suspects := map[int]bool{}

	for i, found := range findings {
		report.Findings = append(report.Findings, found.text)

		// In a deadlock every rank is missing from some collective, so only the most telling finding accuses any.
		if i == 0 {
			for _, rank := range found.suspects {
				suspects[rank] = true
			}
		}
	}

	report.Groups = groupRanks(ranks, suspects)

	return report
}

// RanksAtPrompt returns the ranks that wait for the user at a debugger's prompt.
func (r Report) RanksAtPrompt() []int {
	var ranks []int

	for _, rank := range r.Ranks {
		isAtPrompt := slices.ContainsFunc(rank.stack(), func(frame Frame) bool {
			return frame.Function == "interaction" && strings.HasSuffix(frame.File, "/pdb.py")
		})

		if isAtPrompt {
			ranks = append(ranks, rank.Rank)
		}
	}

	return ranks
}

// Summary returns the report in at most a screen of indented lines, with no final newline.
func (r Report) Summary() string {
	shown := r.groupsToShow()
	lines := r.overview(shown, maxFindings)
	notes := r.notes()
	notes = notes[:min(len(notes), maxNotes)]

	for _, group := range shown {
		stack := abridge(group.example.Process)
		block := stackBlock("stack of "+group.example.title(), stack)

		if len(stack) > 0 && len(lines)+len(block)+len(notes) <= maxLines {
			lines = append(lines, block...)
		}
	}

	for i, line := range lines {
		if runes := []rune(line); len(runes) > maxLineLength {
			lines[i] = string(runes[:maxLineLength]) + "..."
		}
	}

	return indent(append(lines, notes...))
}

// Full returns every group, with all the frames of all the threads and children of one of its ranks.
func (r Report) Full() string {
	lines := r.overview(r.Groups, len(r.Findings))

	for _, group := range r.Groups {
		rank := group.example
		lines = append(lines, fullStacks(rank.title(), rank.Process)...)

		for _, child := range rank.Children {
			lines = append(lines, fullStacks(fmt.Sprintf("rank %d's child (pid %d)", rank.Rank, child.PID), child)...)
		}
	}

	return indent(append(lines, r.notes()...))
}

// groupsToShow returns the likeliest culprits, and the last group, which is where most ranks wait.
func (r Report) groupsToShow() []*Group {
	if len(r.Groups) <= maxGroups {
		return r.Groups
	}

	return slices.Concat(r.Groups[:maxGroups-1], r.Groups[len(r.Groups)-1:])
}

func (r Report) overview(groups []*Group, findings int) []string {
	var lines []string

	for i, group := range groups {
		lines = append(lines, group.Summary+r.hostOf(group))

		if i == 0 && !group.Waiting {
			others := asides(group.example)
			lines = append(lines, others[:min(len(others), maxAsides)]...)
		}
	}

	if hidden := len(r.Groups) - len(groups); hidden > 0 {
		lines = append(lines, "the other ranks are in "+units.Count(hidden, "more place"))
	}

	return append(lines, r.Findings[:min(len(r.Findings), findings)]...)
}

// hostOf names the host of a group that has just one, in a job that has more.
func (r Report) hostOf(group *Group) string {
	isElsewhere := func(rank Rank) bool { return rank.Host != group.Hosts[0] }

	if len(group.Hosts) != 1 || !slices.ContainsFunc(r.Ranks, isElsewhere) {
		return ""
	}

	return ", on " + group.Hosts[0]
}

// asides says where a rank's children and other threads are, if that is in the application. A rank that waits for
// its data loader, say, is held up by one of them.
func asides(rank Rank) []string {
	var lines []string

	for _, child := range rank.Children {
		_, callers := child.stack().split()
		subject := fmt.Sprintf("its child process %d is", child.PID)

		switch {
		case child.State == Exited:
		case len(callers) > 0:
			lines = append(lines, "  "+join(subject, describeState(child), placeIn(callers))+blockedInC(child))
		case child.State != Normal:
			lines = append(lines, "  "+join(subject, describeState(child)))
		case len(child.Threads) == 0 && strings.Contains(rank.KernelWait, "do_wait"):
			lines = append(lines, "  "+join(subject, "running", child.Command))
		}
	}

	for _, thread := range rank.Threads[min(1, len(rank.Threads)):] {
		if _, callers := thread.Frames.split(); len(callers) > 0 && callers[0].Origin == User {
			lines = append(lines, "  "+join("its thread", thread.Name, "is", placeIn(callers)))
		}
	}

	return lines
}

func (r Report) notes() []string {
	ranksBy := map[string][]int{}

	for _, rank := range r.Ranks {
		if rank.Note != "" && len(rank.Threads) == 0 {
			ranksBy[rank.Note] = append(ranksBy[rank.Note], rank.Rank)
		}
	}

	var lines []string
	for _, note := range slices.Sorted(maps.Keys(ranksBy)) {
		lines = append(lines, fmt.Sprintf("note on %s: %s", nameRanks(ranksBy[note]), note))
	}

	return lines
}

func (r Rank) title() string {
	return fmt.Sprintf("rank %d (pid %d on %s)", r.Rank, r.PID, r.Host)
}

// abridge returns the application's innermost frames, each part after the runtime's function that it called.
func abridge(process Process) Stack {
	var frames Stack

	if len(process.Threads) > 0 {
		frames = process.Native.abridged(maxFramesShown / 2)
	}

	return append(frames, process.stack().abridged(maxFramesShown-len(frames))...)
}

func (s Stack) abridged(limit int) Stack {
	inRuntime, callers := s.split()
	inRuntime = slices.DeleteFunc(slices.Clone(inRuntime), func(frame Frame) bool {
		return !frame.isNamed() || frame.Function == "wrapper" // a decorator's
	})

	if len(callers) == 0 {
		return inRuntime[:min(len(inRuntime), limit)]
	}

	frames := inRuntime[max(0, len(inRuntime)-1):]

	for _, frame := range callers {
		if frame.isApplication() && len(frames) < limit {
			frames = append(frames, frame)
		}
	}

	return frames
}

func stackBlock(title string, stack Stack) []string {
	lines := []string{"", title + ":"}
	for _, frame := range stack {
		lines = append(lines, "  "+frame.String())
	}

	return lines
}

func fullStacks(title string, process Process) []string {
	threads := process.Threads
	if len(process.Native) > 0 {
		threads = slices.Insert(slices.Clone(threads), 0, Thread{Name: "native", Frames: process.Native})
	}

	var lines []string

	for _, thread := range threads {
		lines = append(lines, "", fmt.Sprintf("stack of %s, %s:", title, cmp.Or(thread.Name, "a thread")))

		for _, frame := range thread.Frames {
			location := frame.File
			if frame.Line != 0 {
				location += fmt.Sprintf(":%d", frame.Line)
			}

			lines = append(lines, "  "+join(frame.Function, location))
		}
	}

	return lines
}

// indent joins lines, and keeps the control characters in a function's or a file's name from the terminal.
func indent(lines []string) string {
	printable := func(character rune) rune {
		if unicode.IsControl(character) {
			return unicode.ReplacementChar
		}

		return character
	}

	for i, line := range lines {
		if line != "" {
			lines[i] = "  " + strings.Map(printable, line)
		}
	}

	return strings.Join(lines, "\n")
}
