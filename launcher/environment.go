package launcher

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// ForwardedSignals lists the signals that reach the ranks, as torchrun writes such a list.
const ForwardedSignals = "SIGTERM,SIGINT,SIGHUP,SIGQUIT,SIGUSR1,SIGUSR2"

// World is a node's place in a job, from which each rank's environment follows.
type World struct {
	Size, LocalSize      int
	FirstRank            int // of this node
	Node, Nodes          int
	MasterAddr           string
	MasterPort           int
	RunID, Role          string
	Attempt, MaxRestarts int
}

// Env returns the variables that torchrun gives the rank, for a process that otherwise inherits base.
func (w World) Env(localRank int, base []string) []string {
	rank, size := strconv.Itoa(w.FirstRank+localRank), strconv.Itoa(w.Size)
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

// LookupEnv finds a variable in a list of KEY=VALUE, where the last one wins.
func LookupEnv(env []string, key string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if name, value, _ := strings.Cut(entry, "="); name == key {
			return value, true
		}
	}
	return "", false
}

// MergeEnv joins lists of KEY=VALUE, keeping each key's last value.
func MergeEnv(lists ...[]string) []string {
	merged := slices.Concat(lists...)
	position := make(map[string]int, len(merged))
	unique := merged[:0]
	for _, entry := range merged {
		key, _, _ := strings.Cut(entry, "=")
		if at, seen := position[key]; seen {
			unique[at] = entry
		} else {
			position[key] = len(unique)
			unique = append(unique, entry)
		}
	}
	return unique
}
