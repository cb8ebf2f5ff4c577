package pmix

import (
	"slices"
	"strconv"
	"strings"
)

// Job describes a job to the library. Its ranks are numbered node by node.
type Job struct {
	Namespace string
	// Hosts and NodeSizes have an entry for each node. No two hosts may have the same name.
	Hosts     []string
	NodeSizes []int
	// Node is the node that this server is on.
	Node int
	// AppSizes has the number of ranks of each program, in the order of their ranks.
	AppSizes []int
	// Oversubscribed says that this node has more ranks than CPUs, so that a waiting rank should yield its own.
	Oversubscribed bool
	// Dir is a private directory for the library and the ranks, which the caller removes.
	Dir string
}

// Size returns the number of ranks on all nodes.
func (j Job) Size() int { return sum(j.NodeSizes) }

// RanksOn lists a node's ranks.
func (j Job) RanksOn(node int) []int {
	first := sum(j.NodeSizes[:node])

	ranks := make([]int, j.NodeSizes[node])
	for local := range ranks {
		ranks[local] = first + local
	}

	return ranks
}

// NodeOf returns the node that a rank is on.
func (j Job) NodeOf(rank int) int {
	node, _ := locate(rank, j.NodeSizes)

	return node
}

// locate returns which of some consecutive groups a rank is in, and its place there.
func locate(rank int, sizes []int) (group, place int) {
	for group < len(sizes)-1 && rank >= sizes[group] {
		rank -= sizes[group]
		group++
	}

	return group, rank
}

func sum(numbers []int) int {
	total := 0
	for _, number := range numbers {
		total += number
	}

	return total
}

// rankList gives a node's ranks as "4,5,6".
func (j Job) rankList(node int) string {
	var ranks []string
	for _, rank := range j.RanksOn(node) {
		ranks = append(ranks, strconv.Itoa(rank))
	}

	return strings.Join(ranks, ",")
}

// rankMap gives every node's ranks, as "0,1;2,3".
func (j Job) rankMap() string {
	var lists []string
	for node := range j.NodeSizes {
		lists = append(lists, j.rankList(node))
	}

	return strings.Join(lists, ";")
}

// attributes returns what ranks may ask about the job. The two maps are in the library's own encoding.
func (j Job) attributes(encodedHosts, encodedRanks string) []attribute {
	size := uint32(j.Size())
	localSize := uint32(j.NodeSizes[j.Node])

	attributes := []attribute{
		{"pmix.jobid", j.Namespace},
		{"pmix.job.size", size},
		{"pmix.univ.size", size},
		{"pmix.max.size", size},
		{"pmix.job.napps", uint32(len(j.AppSizes))},
		{"pmix.num.nodes", uint32(len(j.Hosts))},
		{"pmix.nmap", encodedHosts},
		{"pmix.pmap", encodedRanks},

		{"pmix.lpeers", j.rankList(j.Node)},
		{"pmix.lldr", rankID(j.RanksOn(j.Node)[0])},
		{"pmix.local.size", localSize},
		{"pmix.node.size", localSize},

		{"pmix.tmpdir", j.Dir},
		{"pmix.nsdir", j.Dir},
		{"pmix.tdir.rmclean", true}, // so that no rank removes the directory under the others
	}

	// Open MPI looks only at whether this is present.
	if j.Oversubscribed {
		attributes = append(attributes, attribute{"pmix.ndosub", true})
	}

	return slices.Concat(attributes, j.appAttributes(), j.rankAttributes())
}

func (j Job) appAttributes() []attribute {
	var attributes []attribute

	for app, size := range j.AppSizes {
		attributes = append(attributes, attribute{"pmix.app.arr", []attribute{
			{"pmix.appnum", uint32(app)},
			{"pmix.app.size", uint32(size)},
			{"pmix.aldr", rankID(sum(j.AppSizes[:app]))},
		}})
	}

	return attributes
}

func (j Job) rankAttributes() []attribute {
	var attributes []attribute

	for node, host := range j.Hosts {
		for local, rank := range j.RanksOn(node) {
			app, placeInApp := locate(rank, j.AppSizes)

			attributes = append(attributes, attribute{"pmix.pdata", []attribute{
				{"pmix.rank", rankID(rank)}, // this must come first
				{"pmix.grank", rankID(rank)},
				{"pmix.appnum", uint32(app)},
				{"pmix.apprank", rankID(placeInApp)},
				{"pmix.lrank", uint16(local)},
				{"pmix.nrank", uint16(local)},
				{"pmix.nodeid", uint32(node)},
				{"pmix.hname", host},
			}})
		}
	}

	return attributes
}
