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

const (
	// Slurm gives its batch, extern and interactive steps the largest 32-bit numbers as ids.
	maxSrunStepID = 1 << 31

	// A step's port lies in this range, which is below the kernel's ephemeral ports.
	firstStepPort = 20000
	stepPortCount = 9000

	scontrolTimeout = 10 * time.Second
)

// slurmJob is what Slurm's variables say. It is zero outside Slurm.
type slurmJob struct {
	allocatedNodes int

	// The rest describes the srun step. It is zero in a batch script, which has some of the same variables.
	stepID    string // JOB.STEP
	stepNodes int
	nodeRank  int
	firstNode string // Slurm's name for it, which need not be a host name
}

func readSlurm(getenv func(string) string) (slurmJob, error) {
	number := func(name string) int {
		value, _ := strconv.Atoi(getenv(name)) // an absent number is 0

		return value
	}

	job := slurmJob{allocatedNodes: number("SLURM_JOB_NUM_NODES")}

	id := number("SLURM_STEP_ID")
	isSrunStep := getenv("SLURM_STEP_ID") != "" && id >= 0 && id <= maxSrunStepID

	if !isSrunStep {
		return job, nil
	}

	job.stepID = getenv("SLURM_JOB_ID") + "." + getenv("SLURM_STEP_ID")
	job.stepNodes = max(1, number("SLURM_STEP_NUM_NODES"))
	job.nodeRank = number("SLURM_NODEID")

	if number("SLURM_STEP_NUM_TASKS") > job.stepNodes || number("SLURM_LOCALID") > 0 {
		return slurmJob{}, failure.Usagef("srun started more than one gorun on a node, " +
			"and each would start all of its ranks; add --ntasks-per-node=1 to srun")
	}

	if job.stepNodes == 1 {
		return job, nil
	}

	firstNode, err := firstHost(getenv("SLURM_STEP_NODELIST"))
	if err != nil {
		return slurmJob{}, failure.Usagef("SLURM_STEP_NODELIST: %w; pass --master-addr", err)
	}

	job.firstNode = firstNode

	return job, nil
}

// port returns a rendezvous port that follows from the step's id, so that every node of the step
// chooses the same one, and steps that share a node rarely collide.
func (j slurmJob) port() int {
	return firstStepPort + int(crc32.ChecksumIEEE([]byte(j.stepID))%stepPortCount)
}

// Patterns, which are compiled only under Slurm.
const (
	// firstEntry matches a node list up to its first comma outside brackets.
	firstEntry = `^((?:[\w.-]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+)(?:,|$)`
	// numberSet matches a set such as [01-04,7], and captures its first number.
	numberSet = `\[(\d+)[^\]]*\]`
	// nodeAddress matches a field of `scontrol show node`.
	nodeAddress = `\bNodeAddr=(\S+)`
)

// firstHost returns the first name in a node list such as "rack[01-04]n[1,3],login".
func firstHost(list string) (string, error) {
	match := regexp.MustCompile(firstEntry).FindStringSubmatch(strings.TrimSpace(list))
	if match == nil {
		return "", fmt.Errorf("%.60q is not a list of nodes", list)
	}

	return regexp.MustCompile(numberSet).ReplaceAllString(match[1], "$1"), nil
}

// firstAddress asks scontrol for the address of the step's first node. Containers often have no
// scontrol, and then the node's name has to serve.
func (j slurmJob) firstAddress(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, scontrolTimeout)
	defer cancel()

	output, _ := exec.CommandContext(ctx, "scontrol", "show", "node", j.firstNode).Output()
	if match := regexp.MustCompile(nodeAddress).FindSubmatch(output); match != nil {
		return string(match[1])
	}

	return j.firstNode
}
