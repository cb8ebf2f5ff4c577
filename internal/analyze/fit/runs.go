package fit

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gorun/gorun/failure"
)

// Run is the times of one operation at one shape, for a model of a whole cluster.
type Run struct {
	Source string
	Op     Operation
	Ranks  int
	// Nodes is 0, and GPU empty, if the file does not say.
	Nodes int
	GPU   string
	// TimesUS holds microseconds by size. Spikes are left out.
	TimesUS  map[int64]float64
	Warnings []string
}

// ReadRuns returns all of a file's runs, with those of the same operation and shape merged.
// The options' Op and Ranks only say what the file does not.
func ReadRuns(source string, file io.Reader, options Options) ([]Run, error) {
	runs, err := readRuns(source, file, options)
	if err != nil {
		return nil, failure.Usagef("cannot fit %s: %w", source, err)
	}

	return runs, nil
}

func readRuns(source string, file io.Reader, options Options) ([]Run, error) {
	tables, warnings, err := readTables(file)
	if err != nil {
		return nil, err
	}

	inferMissing(tables, Options{})

	var runs []Run

	for _, t := range mergeRepeats(tables) {
		if t.op == "" {
			t.op = options.Op
		}

		if t.ranks == 0 {
			inferMissing([]*table{t}, Options{Ranks: options.Ranks})
		}

		if t.unmodelled != "" || t.ranks == 1 {
			warnings = append(warnings, "left out a run of one rank, or of a program that gorun has no model of")

			continue
		}

		run, err := t.toRun(options)
		if err != nil {
			return nil, err
		}

		run.Source = source
		runs = append(runs, run)
	}

	if len(runs) == 0 {
		return nil, errors.New("it has no run of a collective among two or more ranks")
	}

	runs[0].Warnings = append(runs[0].Warnings, warnings...)

	return runs, nil
}

func mergeRepeats(tables []*table) []*table {
	var distinct []*table

	for _, t := range tables {
		at := slices.IndexFunc(distinct, func(other *table) bool {
			return t.op != "" && other.op == t.op && other.ranks == t.ranks && other.nodes == t.nodes &&
				other.unmodelled == t.unmodelled
		})

		if at < 0 {
			distinct = append(distinct, t)
		} else {
			distinct[at].merge(t)
		}
	}

	return distinct
}

func (t *table) toRun(options Options) (Run, error) {
	const maxRunSizes = 1000 // so that the model's file stays small

	if t.op == "" || t.ranks == 0 {
		return Run{}, fmt.Errorf("it has a table of %s; give --op and --ranks, or keep the log's heading", t)
	}

	var notes Fit // only for its warnings

	if err := notes.chooseRows(t, options); err != nil {
		return Run{}, err
	}

	points := withoutSpikes(medianBySize(t.points(options.InPlace)))
	if err := checkSizeCount(len(points), t, options.InPlace); err != nil {
		return Run{}, err
	}

	if len(points) > maxRunSizes {
		return Run{}, fmt.Errorf("it has %d sizes, over a cluster model's limit of %d; step by a factor instead",
			len(points), maxRunSizes)
	}

	notes.warnAboutRun(t)

	if t.onCPU {
		notes.warn("these times are from the CPU driver, not from GPUs")
	}

	run := Run{Op: t.op, Ranks: t.ranks, Nodes: t.nodes, GPU: t.gpu, TimesUS: map[int64]float64{}}
	run.Warnings = notes.Warnings

	for _, p := range points {
		run.TimesUS[int64(p.size)] = p.time
	}

	return run, nil
}
