package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
)

// ErrNoProgram is the cause of an error for a name that is neither on the path nor a file.
var ErrNoProgram = errors.New("not found")

// PythonFlags are torchrun's flags that say whether Python runs a program.
type PythonFlags struct {
	Module   bool // -m
	RunPath  bool // --run-path
	NoPython bool // --no-python
}

// ResolveCommand returns the request for a command line, with only its command filled in. A module
// or a script runs under Python, unbuffered, as in torchrun.
func ResolveCommand(argv []string, flags PythonFlags) (ProgramRequest, error) {
	if flags.Module && flags.NoPython {
		return ProgramRequest{}, failure.Usagef("-m runs Python, and --no-python forbids it; give one")
	}

	if flags.Module {
		return underPython(argv, "-u", "-m")
	}

	isScript := flags.RunPath || (!flags.NoPython && isPythonScript(argv[0]))
	if !isScript {
		path, err := FindProgram(argv[0])

		return ProgramRequest{Name: argv[0], Path: path, Args: argv}, err
	}

	if _, err := os.Stat(argv[0]); err != nil && !usesLocalRank(argv[0]) {
		return ProgramRequest{}, failure.Usagef("%w; check the script's path", err)
	}

	return underPython(argv, "-u")
}

func underPython(argv []string, options ...string) (ProgramRequest, error) {
	candidates, source := pythonCandidates()

	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return ProgramRequest{
				Name:   argv[0],
				Path:   path,
				Args:   slices.Concat([]string{path}, options, argv),
				Python: fmt.Sprintf("%s, from %s", path, source),
			}, nil
		}
	}

	return ProgramRequest{}, failure.Usagef("no Python at %s (from %s); activate an environment, or set PYTHON_EXEC",
		candidates[0], source)
}

// pythonCandidates returns the interpreters to try, and where they came from.
func pythonCandidates() (candidates []string, source string) {
	if python := os.Getenv("PYTHON_EXEC"); python != "" {
		return []string{python}, "PYTHON_EXEC"
	}

	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" {
			return []string{filepath.Join(prefix, "bin", "python")}, variable
		}
	}

	return []string{"python3", "python"}, "the path"
}

// FindProgram returns the path of an executable, or an error that says why the name is none.
func FindProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) { // ErrDot: the user's PATH asks for the current directory
		return path, nil
	}

	info, err := os.Stat(name)

	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", failure.Usagef("program %q %w; check its name and $PATH", name, ErrNoProgram)
	case err != nil:
		return "", failure.Usagef("program %q: %w", name, err)
	case info.IsDir():
		return "", failure.Usagef("program %q %w: it is a directory, not a program", name, ErrNoProgram)
	case !strings.Contains(name, "/"):
		return "", failure.Usagef("%s is not on the path; write ./%[1]s, or name its interpreter", name)
	default:
		return "", failure.Usagef("%s is not executable; run `chmod +x` on it, or name its interpreter", name)
	}
}
