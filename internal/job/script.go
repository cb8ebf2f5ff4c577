package job

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// pythonExtensions are those of the files that Python runs, besides .py. A script may also have none.
var pythonExtensions = []string{"", ".pyc", ".pyw", ".pyz", ".zip"}

// isPythonScript reports whether a name is for Python to run. torchrun gives Python every name.
// gorun also runs executables, so beyond .py files it gives Python only what cannot run by itself:
// a directory with a __main__.py, or a file that shows no sign of being something else.
func isPythonScript(name string) bool {
	if strings.HasSuffix(name, ".py") {
		return true
	}

	// A program on the path wins over a file here of the same name.
	path, errLookup := exec.LookPath(name)
	if path != "" && !strings.Contains(name, "/") {
		return false
	}

	if isRegularFile(filepath.Join(name, "__main__.py")) {
		return true
	}

	start, isReadable := firstLine(name)
	isExecutable := errLookup == nil

	switch {
	case !isReadable || bytes.HasPrefix(start, []byte("\x7fELF")):
		return false
	case bytes.HasPrefix(start, []byte("#!")):
		return !isExecutable && bytes.Contains(start, []byte("python"))
	default:
		// An executable in another format may be for binfmt_misc.
		return !isExecutable && slices.Contains(pythonExtensions, filepath.Ext(name))
	}
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)

	return err == nil && info.Mode().IsRegular()
}

// firstLine returns the start of a regular file, as far as the kernel would read a #! line.
func firstLine(path string) (line []byte, isReadable bool) {
	const longestShebang = 256

	if !isRegularFile(path) {
		return nil, false
	}

	file, err := os.Open(path)
	if err != nil {
		return nil, false
	}
	defer file.Close()

	start, err := io.ReadAll(io.LimitReader(file, longestShebang))
	line, _, _ = bytes.Cut(start, []byte("\n"))

	return line, err == nil
}
