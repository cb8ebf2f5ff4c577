package job

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/pyhook"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

// Stdin says which ranks read gorun's standard input. With the zero value, every rank may read a terminal, as under
// torchrun. A pipe or a file is then rank 0's, as under mpirun, because ranks that shared it would each get a part.
type Stdin struct {
	All  bool
	None bool
	Rank *int // a global rank

	// isTyped says that standard input is a pipe from a terminal on another host.
	isTyped bool
}

// ParseStdin reads --stdin.
func ParseStdin(text string) (Stdin, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "all":
		return Stdin{All: true}, nil
	case "none":
		return Stdin{None: true}, nil
	}

	rank, err := units.IntBetween(0, rendezvous.MaxGroup)(text)
	if err != nil {
		return Stdin{}, fmt.Errorf("%.40q is not a rank, all or none", text)
	}

	return Stdin{Rank: &rank}, nil
}

func (s Stdin) inputOf(rank int, isTerminal bool) launcher.Input {
	switch {
	case s.None:
		return launcher.NoInput
	case s.Rank != nil && *s.Rank == rank:
		return launcher.JobInput
	case s.Rank != nil:
		return launcher.NoInput
	case isTerminal:
		return launcher.JobInput
	case s.All:
		return launcher.CopiedInput
	default:
		return launcher.DefaultInput
	}
}

// withStdin gives gorun's standard input to the ranks that read it.
func withStdin(_ context.Context, in planInput) (contribution, error) {
	if in.program == nil {
		return contribution{}, nil
	}

	choice := in.program.Stdin
	if choice.Rank != nil && *choice.Rank >= in.world.Size {
		return contribution{}, failure.Usagef("--stdin: there is no rank %d among %d", *choice.Rank, in.world.Size)
	}

	if in.stdin == nil {
		return contribution{}, nil
	}

	isTerminal := choice.isTyped || term.IsTerminal(int(in.stdin.Fd()))

	added := contribution{ranks: in.forEachRank(func(local int) rankContribution {
		return rankContribution{stdin: choice.inputOf(in.world.FirstRank+local, isTerminal)}
	})}

	mayNeedDebuggerInput := choice == Stdin{} && in.world.Size > 1 && in.program.runsPython()
	if mayNeedDebuggerInput && isPipeOrFile(in.stdin) {
		added.env = []string{fmt.Sprintf("%s=/proc/%d/fd/%d", pyhook.DebuggerInputVariable, os.Getpid(), in.stdin.Fd())}
	}

	return added, nil
}

func isPipeOrFile(file *os.File) bool {
	info, err := file.Stat()

	return err == nil && (info.Mode().IsRegular() || info.Mode().Type() == fs.ModeNamedPipe)
}
