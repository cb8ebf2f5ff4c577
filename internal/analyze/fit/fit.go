// Package fit finds the latency and bandwidth (α and β) of a collective from its times over a range of sizes.
//
// NCCL changes protocol and algorithm with the size, so one line fits badly. The model is a few lines, each over
// its own range of sizes, fitted on relative error. [From] gets there in four steps:
//
//  1. Read the file into tables, one for each run (read.go, and a file for each format).
//  2. Choose the table and the rows to fit (choose.go), inferring what the file does not say (infer.go).
//  3. Fit the lines (curve.go), and measure their error (describe.go).
//  4. Predict other sizes and rank counts (predict.go).
package fit

import (
	"fmt"
	"io"
	"math"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

const maxSizes = 10_000

// Options choose what is fitted and predicted.
type Options struct {
	// Op and Ranks pick among a file's tables, or say what the file does not.
	Op    Operation
	Ranks int
	// DataType and Reduction pick among a table's rows, by nccl-tests' type and redop columns.
	DataType  string
	Reduction string

	InPlace     bool
	MaxSegments int

	PredictSizes []int64
	PredictRanks []int
}

// Fit is the model of one table.
type Fit struct {
	Schema    int       `json:"schema"`
	Source    string    `json:"source"`
	Op        Operation `json:"op,omitempty"`
	Ranks     int       `json:"ranks,omitempty"`
	DataType  string    `json:"type,omitempty"`
	Reduction string    `json:"redop,omitempty"`
	InPlace   bool      `json:"in_place"`
	// Device is "cpu" for times from the CPU driver.
	Device string `json:"device,omitempty"`

	// AlphaUS is the first segment's latency.
	AlphaUS float64 `json:"alpha_us"`
	// BusGBps is the last segment's bus bandwidth.
	BusGBps        *float64 `json:"busbw_gbps,omitempty"`
	MedianErrorPct float64  `json:"median_error_pct"`
	MaxErrorPct    float64  `json:"max_error_pct"`
	// HoldoutErrorPct is the median error on the odd rows of a fit to the even ones.
	HoldoutErrorPct *float64 `json:"holdout_median_error_pct,omitempty"`

	Segments    []Segment    `json:"segments"`
	Rows        []Row        `json:"rows"`
	Predictions []Prediction `json:"predictions"`
	Warnings    []string     `json:"warnings"`

	curve curve
	// busFactor is bus bandwidth over algorithm bandwidth, or 0 if that is not known.
	busFactor float64
}

// From fits the output of nccl-tests or of `gorun collectives`. Source names the file in messages.
func From(source string, file io.Reader, options Options) (*Fit, error) {
	f := &Fit{
		Schema:      results.Schema,
		Source:      source,
		InPlace:     options.InPlace,
		Predictions: []Prediction{},
		Warnings:    []string{},
	}

	points, err := f.readPoints(file, options)
	if err != nil {
		return nil, failure.Usagef("cannot fit %s: %w", source, err)
	}

	f.curve = fitCurve(points, options.MaxSegments)
	f.describeSegments()
	f.describeErrors(points)
	f.HoldoutErrorPct = holdoutError(points, options.MaxSegments)

	return f, f.predict(options.PredictSizes, options.PredictRanks)
}

// TimeAt returns the model's microseconds for a size.
func (f *Fit) TimeAt(bytes float64) float64 {
	return f.curve.lineFor(bytes).timeAt(bytes)
}

func (f *Fit) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// readPoints returns the times to fit, in order of size, and records in f what they are times of.
func (f *Fit) readPoints(file io.Reader, options Options) ([]point, error) {
	tables, warnings, err := readTables(file)
	if err != nil {
		return nil, err
	}

	f.Warnings = append(f.Warnings, warnings...)

	chosen, err := f.chooseTable(tables, options)
	if err != nil {
		return nil, err
	}

	if err := f.chooseRows(chosen, options); err != nil {
		return nil, err
	}

	f.Op = chosen.op
	f.Ranks = chosen.ranks

	if chosen.onCPU {
		f.Device = "cpu"
	}

	f.findBusFactor(chosen)

	measured := chosen.points(options.InPlace)
	points := medianBySize(measured)

	if err := checkSizeCount(len(points), chosen, options.InPlace); err != nil {
		return nil, err
	}

	if len(points) < minLinePoints {
		f.warn("any line fits two sizes exactly, so the error says nothing; measure more")
	}

	if len(points) < len(measured) {
		f.warn("some sizes were measured more than once, and count by their median time")
	}

	f.warnAboutRun(chosen)

	return points, nil
}

func checkSizeCount(sizes int, t *table, inPlace bool) error {
	hasOtherPlacement := len(t.points(!inPlace)) > 0

	switch {
	case sizes == 0 && hasOtherPlacement && inPlace:
		return fmt.Errorf("it has no such times of %s; leave out --in-place", t)
	case sizes == 0 && hasOtherPlacement:
		return fmt.Errorf("it has no such times of %s; add --in-place", t)
	case sizes < 2:
		return fmt.Errorf("it has only one size of %s; measure a range, as with nccl-tests' -b 8 -e 1G -f 2", t)
	case sizes > maxSizes:
		return fmt.Errorf("it has %d sizes, over the limit of %d; step by a factor instead", sizes, maxSizes)
	default:
		return nil
	}
}

// findBusFactor takes the factor from the operation and the rank count, unless the log prints another.
func (f *Fit) findBusFactor(t *table) {
	// From this bandwidth up, two decimals give the ratio to a few percent.
	const preciseGBps = 0.5

	isKnown := t.op != "" && t.ranks > 0
	if isKnown {
		f.busFactor = t.op.BusFactor(t.ranks)
	}

	isPrinted := t.clues.algorithmGBps >= preciseGBps
	if !isPrinted {
		if !isKnown {
			f.warn("the bus bandwidth is unknown without the operation and the rank count; give --op and --ranks")
		}

		return
	}

	printed := t.clues.busFactor()
	roundingError := 0.005 + 0.02/t.clues.algorithmGBps

	switch {
	case !isKnown:
		f.busFactor = printed
	case math.Abs(printed-f.busFactor) > roundingError:
		f.busFactor = printed
		f.warn("the log's bus bandwidth is not that of %s, and is kept as it is; "+
			"before predicting, check --op and --ranks", t)
	}
}

// warnAboutRun names whatever about the run changes the meaning of its times.
func (f *Fit) warnAboutRun(t *table) {
	switch wrong := t.wrongRows(); {
	case wrong > 0:
		f.warn("the collective gave wrong values in %s, so these times are not to be trusted",
			units.Count(wrong, "row"))
	case t.failedCheck:
		f.warn("the run reports values out of bounds, so these times are not to be trusted")
	}

	if t.groups > 1 {
		f.warn("the ranks ran in %d groups at once (NCCL_TESTS_SPLIT), so this fits one group: %s", t.groups, t)
	}

	if t.aggregated > 1 {
		f.warn("the run grouped %d operations in each call (-m), so one alone has a higher latency", t.aggregated)
	}

	if t.unmodelled != "" {
		f.warn("gorun has no model of %s, and takes it for %s", t.unmodelled, t)
	}
}
