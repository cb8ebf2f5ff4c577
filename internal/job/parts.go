package job

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
)

// Part is one program of a job that may have several, as in mpirun's `-n 1 A : -n 2 B`. The parts take the
// job's ranks in their order.
type Part struct {
	Ranks int      // on all nodes together
	Path  string   // the executable
	Args  []string // with argv[0]
	Dir   string   // the working directory; empty for gorun's own
	Env   []string // KEY=VALUE, for this part's ranks alone
}

// parts returns the job's programs. The usual job has one, whose Ranks is not set.
func (p *ProgramRequest) parts() []Part {
	if len(p.Parts) > 0 {
		return p.Parts
	}

	return []Part{{Path: p.Path, Args: p.Args, Dir: p.Dir}}
}

// appNumberOf returns the index of the part that a global rank runs, which is its MPI_APPNUM.
func (p *ProgramRequest) appNumberOf(rank int) int {
	for number, part := range p.Parts {
		if rank < part.Ranks {
			return number
		}

		rank -= part.Ranks
	}

	return 0
}

// appSizes returns the number of ranks of each part.
func (p *ProgramRequest) appSizes(worldSize int) []int {
	if len(p.Parts) == 0 {
		return []int{worldSize}
	}

	var sizes []int
	for _, part := range p.Parts {
		sizes = append(sizes, part.Ranks)
	}

	return sizes
}

func (p *ProgramRequest) partOf(rank int) Part { return p.parts()[p.appNumberOf(rank)] }

// summary names what the job runs, in a form that is the same on all of its nodes.
func (p *ProgramRequest) summary() string {
	summary := filepath.Base(p.Name)
	for _, part := range p.Parts {
		summary += fmt.Sprintf(" : -n %d", part.Ranks)
	}

	return summary
}

// withPartEnv gives each rank the variables of its own program.
func withPartEnv(_ context.Context, in planInput) (contribution, error) {
	if in.program == nil {
		return contribution{}, nil
	}

	total := 0
	for _, part := range in.program.Parts {
		total += part.Ranks
	}

	if total > 0 && total != in.world.Size {
		return contribution{}, failure.Usagef(
			"the programs' -n add up to %d, and the nodes have %d ranks; give every node the same -ppn",
			total, in.world.Size)
	}

	ranks := in.forEachRank(func(local int) rankContribution {
		part := in.program.partOf(in.world.FirstRank + local)
		if part.Dir == "" {
			return rankContribution{env: part.Env}
		}

		return rankContribution{env: append([]string{"PWD=" + part.Dir}, part.Env...)}
	})

	return contribution{ranks: ranks}, nil
}

// ResolveCommandIn is [ResolveCommand] for ranks that start in dir, unless that is empty. As in mpirun, a relative
// name is looked for there. Failing that, it is looked for in gorun's own directory.
func ResolveCommandIn(dir string, argv []string, flags PythonFlags) (ProgramRequest, error) {
	if dir == "" {
		return ResolveCommand(argv, flags)
	}

	dir, err := workingDir(dir)
	if err != nil {
		return ProgramRequest{}, failure.Usagef("-wdir: %w; name a directory that exists on every node", err)
	}

	argv = slices.Clone(argv)
	if !flags.Module {
		argv[0] = locate(argv[0], dir)
	}

	program, err := ResolveCommand(argv, flags)
	if err != nil {
		return program, err
	}

	program.Dir = dir
	program.Path, err = filepath.Abs(program.Path)

	return program, err
}

// workingDir returns the absolute path of a directory that a process can start in.
func workingDir(dir string) (string, error) {
	// The final dot makes this fail for a file, and for a directory that may not be entered.
	if _, err := os.Stat(dir + "/."); err != nil {
		return "", err
	}

	return filepath.Abs(dir)
}

// locate returns a name for a program or script that holds in any directory, or the name itself if it finds no file.
func locate(name, dir string) string {
	_, err := exec.LookPath(name)
	isOnPath := err == nil && !strings.Contains(name, "/") && !strings.HasSuffix(name, ".py")

	if isOnPath || filepath.IsAbs(name) {
		return name
	}

	for _, candidate := range []string{filepath.Join(dir, name), name} {
		absolute, errAbs := filepath.Abs(candidate)
		if _, err := os.Stat(absolute); err == nil && errAbs == nil {
			return absolute
		}
	}

	return name
}
