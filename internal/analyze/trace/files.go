package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/rendezvous"
)

// Each reader holds a whole file's events.
const maxReaders = 4

// job is the traces of a job's ranks, in order.
type job struct {
	ranks    []*Rank
	warnings []string
}

// device returns "cpu" or "cuda" for our own traces, and "" for PyTorch's.
func (j *job) device() (kind string) {
	for _, r := range j.ranks {
		if r.own != nil && kind != "cpu" {
			kind = r.own.Device
		}
	}
	return kind
}

// rankWarnings returns the first few, since a job's ranks tend to have the same.
func (j *job) rankWarnings() (warnings []string) {
	const most = 4
	for _, r := range j.ranks {
		warnings = append(warnings, r.warnings...)
	}
	if len(warnings) > most+1 {
		return append(warnings[:most], fmt.Sprintf("and %d more warnings on other files", len(warnings)-most))
	}
	return warnings
}

func isTraceName(name string) bool {
	lower := strings.ToLower(name)
	return !strings.HasPrefix(name, ".") && (strings.HasSuffix(lower, ".json") || strings.HasSuffix(lower, ".json.gz"))
}

// list returns the traces and the subdirectories of a directory.
func list(dir string) (files, subdirectories []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			subdirectories = append(subdirectories, path)
		} else if isTraceName(entry.Name()) && (err != nil || info.Mode().IsRegular()) {
			files = append(files, path)
		}
	}
	return files, subdirectories, err
}

// casesBelow returns the directories under dir that hold traces. A case's name may have slashes in it.
func casesBelow(dir string, depth int) (cases []string) {
	_, subdirectories, _ := list(dir) // what cannot be read is not suggested
	for _, path := range subdirectories {
		if files, _, _ := list(path); len(files) > 0 {
			cases = append(cases, path)
		}
		if depth > 1 {
			cases = append(cases, casesBelow(path, depth-1)...)
		}
	}
	return cases
}

// deepestCase is how many directories down a case's traces may be.
const deepestCase = 3

func noTracesIn(dir string) error {
	const most = 12
	cases := casesBelow(dir, deepestCase)
	if len(cases) == 0 {
		return failure.Usagef("%s holds no trace: no file in it ends in .json or .json.gz", dir)
	} else if len(cases) > most {
		cases = append(cases[:most], fmt.Sprintf("and %d more", len(cases)-most))
	}
	return failure.Usagef("%s holds traces only in its subdirectories; give one of them: %s", dir, strings.Join(cases, ", "))
}

// IsRankFile reports whether a file's name says that it holds a rank's trace.
func IsRankFile(path string) bool {
	_, isRank := rankInName(path)
	return isRank
}

// warnOfAbsent names the job's ranks that have no file, since the one that the rest wait for may be among them.
func (j *job) warnOfAbsent() {
	const mostNamed = 1 << 16
	size, present := 0, map[int]bool{}
	for _, r := range j.ranks {
		size, present[r.Rank] = max(size, r.worldSize), true
	}
	var absent []int
	for rank := range min(size, mostNamed) {
		if !present[rank] {
			absent = append(absent, rank)
		}
	}
	if len(absent) > 0 {
		j.warnings = append(j.warnings, fmt.Sprintf("the job had %d ranks, and there is no trace of %s: waiting for an absent rank looks like communication", size, rendezvous.NameRanks(absent)))
	}
}

func naming(path string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return failure.Usagef("cannot read %s: %w", path, err)
}

// rankInName serves files that do not state their rank.
func rankInName(path string) (int, bool) {
	match := regexp.MustCompile(`(?i)rank[-_]?(\d{1,9})`).FindStringSubmatch(filepath.Base(path))
	if match == nil {
		return 0, false
	}
	rank, _ := strconv.Atoi(match[1]) // nine digits fit
	return rank, true
}

func readFile(path string, options Options) (*Rank, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, naming(path, err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
		return nil, naming(path, errTooLarge)
	}
	r, err := decode(file, options.RoundUS)
	if err != nil {
		return nil, naming(path, err)
	} else if len(r.host)+len(r.gpu)+len(r.steps) == 0 {
		return nil, naming(path, errors.New(`it has no event with a "cat", a "ts" and a "dur"; was the profiler active while the work ran?`))
	}
	if !r.hasRank {
		r.rank, r.hasRank = rankInName(path)
	}
	return reduce(path, r, options), nil
}

// load reads files, and the traces in directories.
func load(paths []string, options Options) (*job, error) {
	var files []string
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
		} else if found, _, err := list(path); err != nil {
			return nil, naming(path, err)
		} else if files = append(files, found...); len(found) == 0 {
			return nil, noTracesIn(path)
		}
	}
	// Other JSON, such as a run's result, may lie in a directory beside the traces.
	isBystander := func(file string, err error) bool {
		return errors.Is(err, errNotATrace) && !slices.Contains(paths, file)
	}
	ranks, errs := make([]*Rank, len(files)), make([]error, len(files))
	var readers sync.WaitGroup
	var next atomic.Int64
	for range min(maxReaders, runtime.GOMAXPROCS(0)) {
		readers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				if ranks[i], errs[i] = readFile(files[i], options); errs[i] != nil && !isBystander(files[i], errs[i]) {
					next.Store(int64(len(files)))
				}
			}
		})
	}
	readers.Wait()
	j := &job{}
	for i, err := range errs {
		if isBystander(files[i], err) {
			j.warnings = append(j.warnings, "skipped "+files[i]+", which is not a trace")
		} else if err != nil {
			return nil, err
		} else if ranks[i] != nil {
			j.ranks = append(j.ranks, ranks[i])
		}
	}
	if len(j.ranks) == 0 && len(casesBelow(paths[0], deepestCase)) > 0 {
		return nil, noTracesIn(paths[0])
	} else if len(j.ranks) == 0 {
		return nil, errs[0]
	}
	j.warnOfAbsent()
	return j, j.choose(options.Ranks)
}

// choose orders the ranks, and keeps the wanted ones.
func (j *job) choose(wanted []int) error {
	slices.SortStableFunc(j.ranks, func(a, b *Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	var present []int
	for i, r := range j.ranks {
		if present = append(present, r.Rank); i == 0 || j.ranks[i-1].Rank != r.Rank {
			continue
		} else if !r.hasRank || !j.ranks[i-1].hasRank {
			return failure.Usagef(`%s and %s both count as rank 0, since a file without "distributedInfo" does; give one file, or name them rank-N.json`, j.ranks[i-1].File, r.File)
		}
		return failure.Usagef("%s and %s are both rank %d; give one file, or keep each run in a directory of its own", j.ranks[i-1].File, r.File, r.Rank)
	}
	for _, rank := range wanted {
		if !slices.Contains(present, rank) {
			return failure.Usagef("there is no trace of rank %d beside %s, only of %s", rank, j.ranks[0].File, rendezvous.NameRanks(present))
		}
	}
	if len(wanted) > 0 {
		j.ranks = slices.DeleteFunc(j.ranks, func(r *Rank) bool { return !slices.Contains(wanted, r.Rank) })
	}
	return nil
}
