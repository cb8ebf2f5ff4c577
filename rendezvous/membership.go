package rendezvous

import (
	"fmt"
	"net"
	"strconv"
	"time"
)

// Terms are the job's settings that every node must have been given alike. A node whose terms differ
// from node 0's is refused.
type Terms struct {
	// MinNodes and MaxNodes are --nnodes MIN:MAX.
	MinNodes, MaxNodes int
	MaxRestarts        int
	// Job holds any other settings, by the name that the user knows, such as "--rdzv-id".
	Job map[string]string
}

// isElastic reports whether the job can run on more than one number of nodes.
func (t Terms) isElastic() bool { return t.MinNodes < t.MaxNodes }

// Application is a node's request to join a job.
type Application struct {
	Terms
	Host     string // the node's name in messages
	Ranks    int    // how many ranks it runs
	NodeRank int    // its --node-rank, or -1 to be given one
	Hosting  bool   // this node runs the server, which makes it node 0

	// JoinTimeout is how long the job waits for MinNodes. LastCall is how long a job that has enough
	// nodes, but room for more, waits for another. The job uses node 0's values.
	JoinTimeout, LastCall time.Duration
	// Grace is how long the node gives its ranks to shut down. A node that is still not ready a
	// JoinTimeout after that is removed from the job. Zero sets no limit.
	Grace time.Duration
	// WantsPort asks for the port where the nodes meet as each round's MasterPort. The server then
	// does not listen on it during an attempt, so a new node can join only between attempts.
	WantsPort bool `json:",omitempty"`
	// ByTopology lets the node be renumbered by [OrderByTopology], which happens if every node allows it.
	// Topology is the node's address for that.
	ByTopology bool   `json:",omitempty"`
	Topology   string `json:",omitempty"`
}

// Round is one attempt at the job, as one node sees it.
type Round struct {
	Attempt   int   // from 0; no two rounds share one
	Restarts  int   // how many of the earlier attempts failed
	Node      int   // this node's rank in the attempt
	NodeSizes []int // how many ranks each node runs
	// NodeHosts has each node's host name.
	NodeHosts []string `json:",omitempty"`

	// MasterAddr and MasterPort are where rank 0 may listen.
	MasterAddr string
	MasterPort int
	// StorePort, if not zero, is where the server listens while the ranks have its usual port.
	StorePort int `json:",omitempty"`

	RunID string // the same for every attempt of a job
	Cause string // why the attempt before ended
	// Delay is how long every node waits before it starts its ranks.
	Delay time.Duration `json:",omitempty"`
}

// Reach returns the member with the address at which it reaches the store during this round.
func (r Round) Reach(member Member) Member {
	if r.StorePort != 0 {
		host, _, _ := net.SplitHostPort(member.Address) // it has been dialled already
		member.Address = net.JoinHostPort(host, strconv.Itoa(r.StorePort))
	}

	return member
}

const attemptScopeFormat = "attempt-%d/"

// Scope returns the start of a [Member.Scope] for this attempt's keys. The store drops the keys of
// such a scope when a later attempt starts.
func (r Round) Scope() string { return fmt.Sprintf(attemptScopeFormat, r.Attempt) }

// attemptOfKey returns the attempt whose [Round.Scope] the key is in, if there is one.
func attemptOfKey(key string) (attempt int, found bool) {
	_, err := fmt.Sscanf(key, attemptScopeFormat, &attempt)

	return attempt, err == nil
}

// Ending is the reason why an attempt ended, such as a rank's failure or the loss of a node. The last
// attempt's is the result of the whole job, on every node. The zero value is success.
type Ending struct {
	// Status is the exit status. It is 0 for an attempt that was stopped to take in a new node.
	Status  int
	Message string
	// Final rules out a restart.
	Final bool
	// Signal is what the ranks are sent, if gorun was itself stopped by a signal. Zero means SIGTERM.
	Signal int
	// NodeOnly says that a Final ending is the reporting node's own trouble, as one with a Signal always
	// is. An elastic job goes on without that node, unless it is node 0.
	NodeOnly bool `json:",omitempty"`
}

func (e *Ending) Error() string { return e.Message }

// ExitStatus returns the status that a node ends with.
func (e *Ending) ExitStatus() int { return e.Status }
