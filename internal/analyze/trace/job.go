package trace

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/rendezvous"
)

// maxReaders bounds memory, since each reader holds a whole file's events.
const maxReaders = 4

// job is the analysed traces of a job's ranks, in order.
type job struct {
	ranks    []*Rank
	warnings []string
}

// loadJob reads files, and the traces in directories.
func loadJob(paths []string, options Options) (*job, error) {
	files, err := findFiles(paths)
	if err != nil {
		return nil, err
	}

	// Other JSON, such as a run's result, may lie in a directory beside the traces.
	maySkip := func(file string, err error) bool {
		return errors.Is(err, errNotATrace) && !slices.Contains(paths, file)
	}

	ranks, errs := readFiles(files, options, maySkip)
	j := &job{}

	for i, err := range errs {
		switch {
		case maySkip(files[i], err):
			j.warnings = append(j.warnings, "skipped "+files[i]+", which is not a trace")
		case err != nil:
			return nil, err
		default:
			j.ranks = append(j.ranks, ranks[i])
		}
	}

	if len(j.ranks) == 0 {
		if len(caseDirectories(paths[0], maxCaseDepth)) > 0 {
			return nil, noTracesError(paths[0])
		}

		return nil, errs[0]
	}

	slices.SortStableFunc(j.ranks, func(a, b *Rank) int { return cmp.Compare(a.Rank, b.Rank) })

	if err := j.checkRanksAreDistinct(); err != nil {
		return nil, err
	}

	j.warnOfAbsentRanks()

	return j, j.keepRanks(options.Ranks)
}

// readFiles reads the files in parallel, and returns a rank or an error for each.
// After an error that may not be skipped it starts no later file, and those have neither.
func readFiles(files []string, options Options, maySkip func(string, error) bool) ([]*Rank, []error) {
	ranks := make([]*Rank, len(files))
	errs := make([]error, len(files))

	var (
		readers   sync.WaitGroup
		claimed   atomic.Int64
		hasFailed atomic.Bool
	)

	for range min(maxReaders, runtime.GOMAXPROCS(0)) {
		readers.Go(func() {
			for !hasFailed.Load() {
				i := int(claimed.Add(1)) - 1
				if i >= len(files) {
					return
				}

				ranks[i], errs[i] = readFile(files[i], options)
				if errs[i] != nil && !maySkip(files[i], errs[i]) {
					hasFailed.Store(true)
				}
			}
		})
	}

	readers.Wait()

	return ranks, errs
}

func (j *job) checkRanksAreDistinct() error {
	for i := 1; i < len(j.ranks); i++ {
		a, b := j.ranks[i-1], j.ranks[i]
		if a.Rank != b.Rank {
			continue
		}

		if !a.hasRank || !b.hasRank {
			return failure.Usagef(`%s and %s both count as rank 0, since a file without "distributedInfo" does; `+
				"give one file, or name them rank-N.json", a.File, b.File)
		}

		return failure.Usagef("%s and %s are both rank %d; give one file, or keep each run in a directory of its own",
			a.File, b.File, a.Rank)
	}

	return nil
}

// warnOfAbsentRanks names the ranks that have no file, since the one that the others wait for may be among them.
func (j *job) warnOfAbsentRanks() {
	const maxChecked = 1 << 16

	worldSize := 0
	present := map[int]bool{}

	for _, r := range j.ranks {
		if !r.isPredicted {
			worldSize = max(worldSize, r.worldSize)
		}

		present[r.Rank] = true
	}

	var absent []int

	for rank := range min(worldSize, maxChecked) {
		if !present[rank] {
			absent = append(absent, rank)
		}
	}

	if len(absent) > 0 {
		j.warnings = append(j.warnings, fmt.Sprintf("the job had %d ranks, and there is no trace of %s: "+
			"waiting for an absent rank looks like communication", worldSize, rendezvous.NameRanks(absent)))
	}
}

// keepRanks drops all but the wanted ranks, unless none is named.
func (j *job) keepRanks(wanted []int) error {
	if len(wanted) == 0 {
		return nil
	}

	var present []int
	for _, r := range j.ranks {
		present = append(present, r.Rank)
	}

	for _, rank := range wanted {
		if !slices.Contains(present, rank) {
			return failure.Usagef("there is no trace of rank %d beside %s, only of %s",
				rank, j.ranks[0].File, rendezvous.NameRanks(present))
		}
	}

	j.ranks = slices.DeleteFunc(j.ranks, func(r *Rank) bool { return !slices.Contains(wanted, r.Rank) })

	return nil
}

// device returns "cpu" if any rank used the CPU driver, else "cuda" for gorun's traces and "" for PyTorch's.
func (j *job) device() string {
	kind := ""

	for _, r := range j.ranks {
		if r.gorun != nil && kind != "cpu" {
			kind = r.gorun.Device
		}
	}

	return kind
}

// allWarnings returns the job's warnings and the first few of its ranks', which tend to repeat. It is never nil.
func (j *job) allWarnings() []string {
	const maxListed = 4

	var ofRanks []string
	for _, r := range j.ranks {
		ofRanks = append(ofRanks, r.warnings...)
	}

	if unlisted := len(ofRanks) - maxListed; unlisted > 1 {
		ofRanks = append(ofRanks[:maxListed], fmt.Sprintf("and %d more warnings on other files", unlisted))
	}

	warnings := append([]string{}, j.warnings...)

	return append(warnings, ofRanks...)
}
