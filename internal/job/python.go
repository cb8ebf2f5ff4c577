package job

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun/gorun/internal/job/pyhook"
	"github.com/gorun/gorun/launcher"
)

const unbufferedVariable = "PYTHONUNBUFFERED"

// withUnbufferedPython has Python's output appear as it is printed. `python -u` would not reach a Python that a
// wrapper or a #! line starts.
func withUnbufferedPython(_ context.Context, in planInput) (contribution, error) {
	if _, isSet := launcher.LookupEnv(in.env, unbufferedVariable); isSet {
		return contribution{}, nil
	}

	return contribution{env: []string{unbufferedVariable + "=1"}}, nil
}

// withPythonHooks installs the hooks that earlier extensions have turned on.
func withPythonHooks(_ context.Context, in planInput) (contribution, error) {
	if !pyhook.IsWanted(in.env) {
		return contribution{}, nil
	}

	dir, err := in.node.Scratch.Subdir()
	if err != nil {
		return contribution{}, err
	}

	variable, err := pyhook.Install(dir, in.env)
	if err != nil {
		return contribution{}, err
	}

	return contribution{env: []string{variable}, cleanup: func() error { return os.RemoveAll(dir) }}, nil
}

// runsPython reports whether the program's executable is Python, or names it in a #! line.
func (p *ProgramRequest) runsPython() bool {
	if p.Python != "" || strings.HasPrefix(filepath.Base(p.Path), "python") {
		return true
	}

	start, _ := firstLine(p.Path)

	return bytes.HasPrefix(start, []byte("#!")) && bytes.Contains(start, []byte("python"))
}
