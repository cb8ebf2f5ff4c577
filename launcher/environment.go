package launcher

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// ForwardedSignals lists the signals that reach the ranks, in the format of torchrun's --signals-to-handle.
const ForwardedSignals = "SIGTERM,SIGINT,SIGHUP,SIGQUIT,SIGUSR1,SIGUSR2"

// World is a node's place in a job. Each rank's environment follows from it.
type World struct {
	Size      int // ranks on all nodes
	LocalSize int // ranks on this node
	FirstRank int // the global rank of this node's local rank 0
	Node      int // this node's rank among the nodes
	Nodes     int

	// MasterAddr and MasterPort are where rank 0 serves torch's store.
	MasterAddr string
	MasterPort int

	RunID string
	Role  string // "default" if empty

	Attempt     int // from 0
	MaxRestarts int
}

// Env returns the variables that torchrun gives a rank. base is the environment that the rank
// otherwise inherits: a default is left out if base sets that variable.
func (w World) Env(localRank int, base []string) []string {
	rank := strconv.Itoa(w.FirstRank + localRank)
	size := strconv.Itoa(w.Size)

	env := []string{
		"RANK=" + rank,
		"LOCAL_RANK=" + strconv.Itoa(localRank),
		"WORLD_SIZE=" + size,
		"LOCAL_WORLD_SIZE=" + strconv.Itoa(w.LocalSize),
		"GROUP_RANK=" + strconv.Itoa(w.Node),
		"GROUP_WORLD_SIZE=" + strconv.Itoa(w.Nodes),
		"ROLE_RANK=" + rank,
		"ROLE_WORLD_SIZE=" + size,
		"ROLE_NAME=" + cmp.Or(w.Role, "default"),
		"MASTER_ADDR=" + w.MasterAddr,
		"MASTER_PORT=" + strconv.Itoa(w.MasterPort),
		"TORCHELASTIC_RUN_ID=" + w.RunID,
		"TORCHELASTIC_RESTART_COUNT=" + strconv.Itoa(w.Attempt),
		"TORCHELASTIC_MAX_RESTARTS=" + strconv.Itoa(w.MaxRestarts),
		"TORCHELASTIC_SIGNALS_TO_HANDLE=" + ForwardedSignals,
		"TORCHELASTIC_USE_AGENT_STORE=False", // rank 0 hosts torch's own store, whose protocol is private
	}

	if _, isSet := LookupEnv(base, "TORCH_NCCL_ASYNC_ERROR_HANDLING"); !isSet {
		env = append(env, "TORCH_NCCL_ASYNC_ERROR_HANDLING=1")
	}

	if _, isSet := LookupEnv(base, "OMP_NUM_THREADS"); !isSet && w.LocalSize > 1 {
		env = append(env, "OMP_NUM_THREADS=1")
	}

	return env
}

// LookupEnv finds a variable in a list of KEY=VALUE. If it is there twice, the last value wins.
func LookupEnv(env []string, key string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if !strings.HasPrefix(entry, key) {
			continue // far quicker than cutting every entry, for each rank
		}

		name, value, _ := strings.Cut(entry, "=")
		if name == key {
			return value, true
		}
	}

	return "", false
}

// MergeEnv joins lists of KEY=VALUE. Each key keeps its first position and its last value.
func MergeEnv(lists ...[]string) []string {
	entries := slices.Concat(lists...)
	positionOf := make(map[string]int, len(entries))
	merged := entries[:0]

	for _, entry := range entries {
		key, _, _ := strings.Cut(entry, "=")

		if position, seen := positionOf[key]; seen {
			merged[position] = entry
			continue
		}

		positionOf[key] = len(merged)
		merged = append(merged, entry)
	}

	return merged
}

// sharedEnv is the environment that a job's processes have in common, indexed once for all of them.
type sharedEnv struct {
	entries    []string
	positionOf map[string]int
}

func newSharedEnv(env []string) sharedEnv {
	shared := sharedEnv{entries: MergeEnv(env), positionOf: make(map[string]int, len(env))}

	for position, entry := range shared.entries {
		key, _, _ := strings.Cut(entry, "=")
		shared.positionOf[key] = position
	}

	return shared
}

// envMerger makes the environments of one process after another, in buffers that it reuses.
type envMerger struct {
	shared          sharedEnv
	merged          []string
	addedPositionOf map[string]int // of the variables that are not shared
}

func newEnvMerger(shared sharedEnv) *envMerger {
	return &envMerger{shared: shared, addedPositionOf: map[string]int{}}
}

// with returns what [MergeEnv] would for the shared variables and a process's own. It is valid until the next call.
func (m *envMerger) with(own []string) []string {
	m.merged = append(m.merged[:0], m.shared.entries...)
	clear(m.addedPositionOf)

	for _, entry := range own {
		key, _, _ := strings.Cut(entry, "=")

		if position, isShared := m.shared.positionOf[key]; isShared {
			m.merged[position] = entry
		} else if position, isAdded := m.addedPositionOf[key]; isAdded {
			m.merged[position] = entry
		} else {
			m.addedPositionOf[key] = len(m.merged)
			m.merged = append(m.merged, entry)
		}
	}

	return m.merged
}
