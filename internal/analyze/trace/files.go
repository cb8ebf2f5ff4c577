package trace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
)

// maxCaseDepth is how many directories down a case's traces may be, since a case's name may have slashes in it.
const maxCaseDepth = 3

// IsRankFile reports whether a file's name says that it holds a rank's trace.
func IsRankFile(path string) bool {
	_, hasRank := rankInName(path)

	return hasRank
}

// rankInName returns the N of a name such as rank-N.json.
func rankInName(path string) (int, bool) {
	match := regexp.MustCompile(`(?i)rank[-_]?(\d{1,9})`).FindStringSubmatch(filepath.Base(path))
	if match == nil {
		return 0, false
	}

	rank, _ := strconv.Atoi(match[1]) // nine digits fit

	return rank, true
}

// findFiles replaces each directory among the paths with the traces in it.
func findFiles(paths []string) ([]string, error) {
	var files []string

	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path) // opening it reports any error

			continue
		}

		found, _, err := listDirectory(path)
		if err != nil {
			return nil, readError(path, err)
		}

		if len(found) == 0 {
			return nil, noTracesError(path)
		}

		files = append(files, found...)
	}

	return files, nil
}

// listDirectory returns a directory's traces and subdirectories. It follows links, and leaves out pipes and devices.
func listDirectory(dir string) (traces, subdirectories []string, err error) {
	entries, err := os.ReadDir(dir)

	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, statErr := os.Stat(path)

		switch {
		case statErr == nil && info.IsDir():
			subdirectories = append(subdirectories, path)
		case isTraceName(entry.Name()) && (statErr != nil || info.Mode().IsRegular()):
			traces = append(traces, path)
		}
	}

	return traces, subdirectories, err
}

func isTraceName(name string) bool {
	name = strings.ToLower(name)
	isHidden := strings.HasPrefix(name, ".")

	return !isHidden && (strings.HasSuffix(name, ".json") || strings.HasSuffix(name, ".json.gz"))
}

// caseDirectories returns the directories below dir that hold traces. It ignores what it cannot read.
func caseDirectories(dir string, depth int) []string {
	var cases []string

	_, subdirectories, _ := listDirectory(dir)
	for _, path := range subdirectories {
		if traces, _, _ := listDirectory(path); len(traces) > 0 {
			cases = append(cases, path)
		}

		if depth > 1 {
			cases = append(cases, caseDirectories(path, depth-1)...)
		}
	}

	return cases
}

// noTracesError suggests the subdirectories that the user may have meant.
func noTracesError(dir string) error {
	const maxListed = 12

	cases := caseDirectories(dir, maxCaseDepth)
	if len(cases) == 0 {
		return failure.Usagef("%s holds no trace: no file in it ends in .json or .json.gz", dir)
	}

	if len(cases) > maxListed {
		cases = append(cases[:maxListed], fmt.Sprintf("and %d more", len(cases)-maxListed))
	}

	return failure.Usagef("%s holds traces only in its subdirectories; give one of them: %s",
		dir, strings.Join(cases, ", "))
}

// readFile decodes and analyses one rank's trace.
func readFile(path string, options Options) (*Rank, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	defer file.Close()

	if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
		return nil, readError(path, errTooLarge)
	}

	r, err := decode(file, options.RoundUS)
	if err != nil {
		return nil, readError(path, err)
	}

	if r.eventCount() == 0 {
		return nil, readError(path, errors.New(`it has no event with a "cat", a "ts" and a "dur"; `+
			"was the profiler active while the work ran?"))
	}

	if !r.hasRank {
		r.rank, r.hasRank = rankInName(path)
	}

	return analyseRank(path, r, options), nil
}

// readError names the file, once.
func readError(path string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}

	return failure.Usagef("cannot read %s: %w", path, err)
}
