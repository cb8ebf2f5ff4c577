package cli

// This file reads the flags that gorun shares with mpirun. mpirun_options.go has the rest of mpirun's.

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

const mpiexecTimeoutVariable = "MPIEXEC_TIMEOUT"

func mpirunFlags() []cli.Flag {
	return []cli.Flag{
		text(jobFlags, "np", "", "as --nproc; but with hosts, --ppn or several programs, `N` ranks in all", "n"),
		text(jobFlags, "ppn", "", "start `N` ranks on each node", "N", "npernode", "perhost"),
		repeated(jobFlags, "export", "give the ranks the variable `NAME[=VALUE]`", "x"),
	}
}

var parseRankCount = units.IntBetween(1, rendezvous.MaxGroup)

// readTotal returns the job's number of ranks as -n gives it, over all of its programs, or 0.
func readTotal(c *cli.Context, parts []commandPart) (int, error) {
	if len(parts) <= 1 {
		return read(c, "np", parseRankCount)
	}

	total := 0
	for _, part := range parts {
		total += part.ranks
	}

	return total, nil
}

// settleRanks sets --nproc to this node's ranks, if a list of hosts, or mpirun's -n or -ppn, decides them.
func (in *invocation) settleRanks(c *cli.Context, place cluster.Place, parts []commandPart) error {
	if in.assigned != nil && in.assigned.Ranks() != cluster.OwnCount {
		return c.Set("nproc", strconv.Itoa(in.assigned.Ranks()))
	}

	isTotal := len(parts) > 1 || (c.IsSet("np") && c.IsSet("ppn"))

	if !isTotal {
		// The three are then one flag, whose last value wins.
		return c.Set("nproc", c.String(cmp.Or(in.lastGiven("nproc", "np", "ppn"), "nproc")))
	}

	total, err := readTotal(c, parts)
	if err != nil {
		return err
	}

	perNode, err := read(c, "ppn", parseRankCount)
	if err != nil {
		return err
	}

	share, err := place.ShareOf(total, perNode)
	if err != nil {
		return err
	}

	return c.Set("nproc", strconv.Itoa(share))
}

// lastGiven returns whichever of the flags comes last on the command line. It returns "" if none is there.
func (in *invocation) lastGiven(names ...string) string {
	for _, arg := range slices.Backward(in.flags) {
		if name, _ := flagName(arg); slices.Contains(names, name) {
			return name
		}
	}

	return ""
}

// exportedEnv reads the values of -x as KEY=VALUE. A name alone stands for its value in gorun's environment.
func (in *invocation) exportedEnv(exports []string) ([]string, error) {
	var env []string

	for _, export := range exports {
		name, _, hasValue := strings.Cut(export, "=")
		inherited, isSet := os.LookupEnv(name)

		switch {
		case name == "":
			return nil, failure.Usagef("-x %q is neither NAME nor NAME=VALUE", export)
		case hasValue:
			env = append(env, export)
		case strings.HasSuffix(name, "*"): // the ranks inherit these, and other hosts have been sent them
		case isSet:
			env = append(env, name+"="+inherited)
		default:
			in.log.Warn("-x " + name + ": no such variable is set")
		}
	}

	return env, nil
}

// readMpiexecTimeout takes a job's time limit from mpiexec's variable, unless --timeout gives one.
func (in *invocation) readMpiexecTimeout(c *cli.Context, launch *job.Launch) error {
	value := strings.TrimSpace(os.Getenv(mpiexecTimeoutVariable))

	// To MPICH -1 means no limit, and to Open MPI 0 does.
	if c.IsSet("timeout") || slices.Contains([]string{"", "0", "-1"}, value) {
		return nil
	}

	timeout, err := units.ParseSpan(value)
	if err != nil {
		return failure.Usagef("%s: %w", mpiexecTimeoutVariable, err)
	}

	launch.Timeout = timeout
	in.endAfter(timeout)

	return nil
}
