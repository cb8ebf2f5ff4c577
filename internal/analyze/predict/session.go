package predict

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// maxCalls bounds the memory and the time that go to a program in which no steps are found.
const maxCalls = 2_000_000

// session is one run of the rank. The stand-in NCCL and the hook in Python send it these lines:
//
//	group TAG RANKS NAME            PyTorch made a process group; RANKS is a list with commas, or "all"
//	communicator SIZE RANK TAG      reply: ID SIZE RANK
//	price ID OP BYTES PEER          reply: NANOSECONDS CHANNELS BUFFER-BYTES keep|mark|stop
//	call ID OP BYTES PEER HOST-NS   a collective was launched
//	mark LABEL                      a point on a stream: step, call, end, or an action of a pipeline
//	time NS                         when the GPU reached the oldest mark that has no time yet
//	cycle CALLS                     a step is now that many calls of step(), and the second one is about to end
//	step                            reply: continue, reprice, trace or stop
//	optimizer, gloo, pipeline RANKS the script uses one
//	memory BYTES, reserved BYTES    device memory in use, and the peak of PyTorch's allocator
//	overrun NS                      how much longer than their prices the stand-in's kernels took
//	doubt TEXT                      why that cycle may not be a whole step
//	out-of-memory, refuse REASON    the run cannot go on
//	finished                        it has sent all that it has, and waits to be killed
type session struct {
	server
	*measurement

	groupByTag    map[string]*group
	communicators []communicator
	calls         []call
	marks         []mark
	timedMarks    int

	isWorkload   bool
	hasOptimizer bool
	finder       stepFinder
	// communicates may be read while the rank runs.
	communicates atomic.Bool
}

// mark is a point on a stream.
type mark struct {
	label string
	// calls counts those that were made before it.
	calls int
	ns    int64
}

func newSession(m *measurement) *session {
	return &session{measurement: m, groupByTag: map[string]*group{}, finder: stepFinder{phase: m.nextPhase()}}
}

// handle returns the reply to a line, or "" if it needs none.
func (s *session) handle(line string) (reply string, err error) {
	kind, rest, _ := strings.Cut(line, " ")
	number, _ := strconv.ParseInt(rest, 10, 64)

	switch kind {
	case "group":
		return "", s.addGroup(rest)
	case "communicator":
		return s.addCommunicator(rest)
	case "price":
		return s.quote(rest)
	case "call":
		return "", s.addCall(rest)
	case "mark":
		s.marks = append(s.marks, mark{label: rest, calls: len(s.calls)})
	case "time":
		s.addTime(number)
	case "cycle":
		s.beginCycle(int(number))
	case "step":
		return s.endStep(), nil
	case "optimizer":
		s.hasOptimizer = true
	case "gloo":
		s.usesGloo = true
	case "pipeline":
		s.pipelineRanks, err = s.parseRanks(rest)
	case "memory":
		s.peakBytes = max(s.peakBytes, number)
	case "reserved":
		s.reservedBytes = max(s.reservedBytes, number)
	case "overrun":
		s.noteOverrun(number)
	case "doubt":
		s.doubtSteps(rest)
	case "finished":
		err = errFinished
	case "out-of-memory":
		err = errOutOfMemory
	case "refuse":
		err = refusal("%s", rest)
	default:
		err = malformed(line)
	}

	return "", err
}

func (s *session) doubtSteps(warning string) {
	if !s.isWorkload {
		s.warn(warning)
	}
}

func malformed(text string) error {
	return fmt.Errorf("the stand-in NCCL sent %.80q, which gorun does not understand", text)
}

func (s *session) addTime(ns int64) {
	if s.timedMarks < len(s.marks) {
		s.marks[s.timedMarks].ns = ns
		s.timedMarks++
	}
}

func (s *session) parseRanks(list string) ([]int, error) {
	var ranks []int

	for text := range strings.SplitSeq(list, ",") {
		rank, err := strconv.Atoi(text)
		if err != nil || rank < 0 || rank >= s.job.Ranks() {
			return nil, refusal("it makes a group with rank %.20s, in a job of %d", text, s.job.Ranks())
		}

		ranks = append(ranks, rank)
	}

	return ranks, nil
}

func (s *session) addGroup(text string) error {
	tag, rest, _ := strings.Cut(text, " ")
	list, name, _ := strings.Cut(rest, " ")

	if list == "all" {
		s.groupByTag[tag] = s.worldGroup()

		return nil
	}

	ranks, err := s.parseRanks(list)
	if err == nil {
		s.groupByTag[tag] = &group{name: name, ranks: ranks, Group: s.job.GroupOf(ranks)}
	}

	return err
}

func (s *session) worldGroup() *group {
	world := &group{name: "world", ranks: make([]int, s.job.Ranks()), Group: s.job.World()}
	for rank := range world.ranks {
		world.ranks[rank] = rank
	}

	return world
}

func (s *session) addCommunicator(text string) (string, error) {
	var (
		size, rank int
		tag        string
	)

	if _, err := fmt.Sscan(text, &size, &rank, &tag); err != nil {
		return "", malformed(text)
	}

	g := s.groupByTag[tag]

	switch {
	case g != nil && size < 0: // a split
		size = len(g.ranks)
		rank = slices.Index(g.ranks, s.rank)
	case g != nil && size <= len(g.ranks):
	case g != nil:
		return "", refusal("it starts torch.distributed with %d ranks, and WORLD_SIZE is %d", size, s.job.Ranks())
	case size == s.job.Ranks() || size == 1:
		g = s.worldGroup()
	default:
		return "", refusal("it makes an NCCL communicator of only some ranks outside torch.distributed, " +
			"so gorun cannot tell on which nodes they are")
	}

	s.communicators = append(s.communicators, communicator{group: g, size: size})

	return fmt.Sprint(len(s.communicators)-1, size, rank), nil
}

// parseCall reads the fields that "price" and "call" share.
func (s *session) parseCall(text string) (call, error) {
	var (
		id, peer int
		op       string
		bytes    int64
		hostNS   int64
	)

	const withoutTime = 4

	fields, _ := fmt.Sscan(text, &id, &op, &bytes, &peer, &hostNS)
	if fields < withoutTime || id < 0 || id >= len(s.communicators) {
		return call{}, malformed(text)
	}

	what, err := s.describe(s.communicators[id], op, bytes, peer)

	return call{collective: what, hostNS: hostNS}, err
}

func (s *session) quote(text string) (string, error) {
	c, err := s.parseCall(text)
	if err != nil {
		return "", err
	}

	s.communicates.Store(true)

	micros := s.timeOf(c.collective)
	if s.finder.phase.frees(c.group) {
		micros = 0
	}

	instruction := "keep"
	if !s.isWorkload && !s.hasOptimizer {
		instruction = s.watchRepeats()
	}

	return fmt.Sprintf("%.0f %d %d %s", 1e3*micros, c.channels(), c.bufferBytes(), instruction), nil
}

func (s *session) addCall(text string) error {
	c, err := s.parseCall(text)
	if err != nil {
		return err
	}

	if len(s.calls) == maxCalls {
		return refusal("it made %d collectives without enough steps; a step is a call of an optimizer's step(), "+
			"or else a sequence of collectives that repeats", maxCalls)
	}

	s.calls = append(s.calls, c)

	return nil
}

// noteOverrun warns if this device could not move the collectives' data as fast as the cluster would.
func (s *session) noteOverrun(overrunNS int64) {
	const tolerance = 0.1

	pricedUS := 0.0
	for _, c := range s.calls {
		pricedUS += s.timeOf(c.collective)
	}

	if float64(overrunNS)/1e3 > tolerance*pricedUS {
		s.warn("this device wrote the collectives' results more slowly than the cluster would, " +
			"so the step is overstated")
	}
}
