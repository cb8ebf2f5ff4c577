package cluster

import (
	"context"
	"fmt"
	"hash/crc32"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
)

// Slurm is what the environment of an srun step says.
type Slurm struct {
	Nodes, NodeRank int
	FirstNode       string
	ID              string // of the job and its step
}

// ReadSlurm returns nil outside a step. A batch script is none, although it has some of the variables.
func ReadSlurm(getenv func(string) string) (step *Slurm, allocatedNodes int, err error) {
	number := func(name string) int {
		value, _ := strconv.Atoi(getenv(name)) // an absent count is 0
		return value
	}
	allocatedNodes = number("SLURM_JOB_NUM_NODES")
	// The ids of the batch, extern and interactive steps are the largest 32-bit numbers.
	if id := number("SLURM_STEP_ID"); getenv("SLURM_STEP_ID") == "" || id < 0 || id > 1<<31 {
		return nil, allocatedNodes, nil
	}
	step = &Slurm{Nodes: max(1, number("SLURM_STEP_NUM_NODES")), NodeRank: number("SLURM_NODEID"), ID: getenv("SLURM_JOB_ID") + "." + getenv("SLURM_STEP_ID")}
	if tasks := number("SLURM_STEP_NUM_TASKS"); tasks > step.Nodes || number("SLURM_LOCALID") > 0 {
		return nil, 0, failure.Usagef("srun started more than one gorun on a node, and each would start all of its ranks; add --ntasks-per-node=1 to srun")
	}
	if step.Nodes > 1 {
		if step.FirstNode, err = firstHost(getenv("SLURM_STEP_NODELIST")); err != nil {
			return nil, 0, failure.Usagef("SLURM_STEP_NODELIST: %w; pass --master-addr", err)
		}
	}
	return step, allocatedNodes, nil
}

// Port differs from step to step, so that jobs which share a node do not collide. It is below the ephemeral range.
func (s *Slurm) Port() int { return 20000 + int(crc32.ChecksumIEEE([]byte(s.ID))%9000) }

var (
	hostPattern = regexp.MustCompile(`^((?:[\w.-]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+)(?:,|$)`)
	firstOfSet  = regexp.MustCompile(`\[(\d+)[^\]]*\]`)
	nodeAddress = regexp.MustCompile(`\bNodeAddr=(\S+)`)
)

// firstHost returns the first name of a list such as "rack[01-04]n[1,3],login".
func firstHost(list string) (string, error) {
	match := hostPattern.FindStringSubmatch(strings.TrimSpace(list))
	if match == nil {
		return "", fmt.Errorf("%.60q is not a list of nodes", list)
	}
	return firstOfSet.ReplaceAllString(match[1], "$1"), nil
}

// Address asks Slurm for the first node's address, since a node's name need not be a host's.
func (s *Slurm) Address(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, "scontrol", "show", "node", s.FirstNode).Output() // containers often lack it
	if match := nodeAddress.FindSubmatch(output); match != nil {
		return string(match[1])
	}
	return s.FirstNode
}
