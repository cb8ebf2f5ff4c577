// Package fit finds the latency and bandwidth (α and β) of a collective from its times over a range of sizes.
//
// NCCL changes protocol and algorithm with the size, so one line fits badly: the model is a few lines, each over
// its own range, fitted on relative error.
package fit

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/units"
)

const maxSizes = 10_000

// Options choose what is fitted and predicted.
type Options struct {
	// Op and Ranks pick among a file's tables, or say what the file does not.
	Op          Operation
	Ranks       int
	InPlace     bool
	MaxSegments int

	PredictSizes []int64
	PredictRanks []int
}

// Fit is the model of one table.
type Fit struct {
	Schema  int       `json:"schema"`
	Source  string    `json:"source"`
	Op      Operation `json:"op,omitempty"`
	Ranks   int       `json:"ranks,omitempty"`
	InPlace bool      `json:"in_place"`
	// Device is "cpu" for times from the CPU driver.
	Device string `json:"device,omitempty"`
	// AlphaUS is the first segment's, and BusGBps the last one's.
	AlphaUS        float64  `json:"alpha_us"`
	BusGBps        *float64 `json:"busbw_gbps,omitempty"`
	MedianErrorPct float64  `json:"median_error_pct"`
	MaxErrorPct    float64  `json:"max_error_pct"`
	// HoldoutErrorPct is the median error on the odd rows of a fit to the even ones.
	HoldoutErrorPct *float64     `json:"holdout_median_error_pct,omitempty"`
	Segments        []Segment    `json:"segments"`
	Rows            []Row        `json:"rows"`
	Predictions     []Prediction `json:"predictions"`
	Warnings        []string     `json:"warnings"`

	curve curve
	// traffic is bus bandwidth over algorithm bandwidth, or 0 if that is not known.
	traffic float64
}

// Segment is one line. It has no bandwidth if its time does not grow with the size.
type Segment struct {
	FromBytes     int64    `json:"from_bytes"`
	ToBytes       int64    `json:"to_bytes"`
	AlphaUS       float64  `json:"alpha_us"`
	AlgorithmGBps *float64 `json:"algbw_gbps,omitempty"`
	BusGBps       *float64 `json:"busbw_gbps,omitempty"`
}

// Row is a measurement beside the model. The error is the model's, so it is negative for a slow row.
type Row struct {
	Bytes      int64   `json:"bytes"`
	MeasuredUS float64 `json:"measured_us"`
	FittedUS   float64 `json:"fitted_us"`
	ErrorPct   float64 `json:"error_pct"`
	// Spike says that the lines were fitted without it. It still counts in the errors.
	Spike bool `json:"spike,omitempty"`
}

// TimeAt returns the model's microseconds for a size.
func (f *Fit) TimeAt(bytes float64) float64 { return f.curve.lineFor(bytes).at(bytes) }

func (f *Fit) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// From fits a result of gorun's or a log of nccl-tests. Source names it in messages.
func From(source string, file io.Reader, options Options) (*Fit, error) {
	f := &Fit{Schema: results.Schema, Source: source, InPlace: options.InPlace, Predictions: []Prediction{}, Warnings: []string{}}
	points, err := f.measurements(file, options)
	if err != nil {
		return nil, failure.Usagef("cannot fit %s: %w", source, err)
	}
	f.curve = fitCurve(points, options.MaxSegments)
	f.describe(points)
	f.HoldoutErrorPct = holdoutError(points, options.MaxSegments)
	return f, f.predict(options.PredictSizes, options.PredictRanks)
}

func (f *Fit) measurements(file io.Reader, options Options) ([]point, error) {
	tables, err := f.read(file)
	if err != nil {
		return nil, err
	}
	t, others, err := choose(tables, options.Op, options.Ranks)
	if err != nil {
		return nil, err
	} else if len(others) > 0 {
		f.warn("the file also has %s; choose with --op and --ranks", strings.Join(others, ", "))
	}
	f.identify(t)
	measured, other, advice := t.outOfPlace, t.inPlace, "add --in-place"
	if options.InPlace {
		measured, other, advice = other, measured, "leave out --in-place"
	}
	points := bySize(measured)
	switch {
	case len(points) == 0 && len(other) > 0:
		return nil, fmt.Errorf("it has no such times of %s; %s", t, advice)
	case len(points) < 2:
		return nil, fmt.Errorf("it has only one size of %s; measure a range, as with nccl-tests' -b 8 -e 1G -f 2", t)
	case len(points) > maxSizes:
		return nil, fmt.Errorf("it has %d sizes, over the limit of %d; step by a factor instead", len(points), maxSizes)
	case len(points) < leastPoints:
		f.warn("any line fits two sizes exactly, so the error says nothing; measure more")
	}
	if len(points) < len(measured) {
		f.warn("some sizes were measured more than once, and count by their median time")
	}
	if t.wrong > 0 {
		f.warn("the collective gave wrong values in %s, so these times are not to be trusted", units.Count(t.wrong, "row"))
	}
	return points, nil
}

// identify records what was measured, and how its bus bandwidth is reckoned.
func (f *Fit) identify(t *table) {
	if f.Op, f.Ranks = t.op, t.ranks; t.onCPU {
		f.Device = "cpu"
	}
	const exactEnoughGBps = 0.5
	isKnown, isPrinted := t.op != "" && t.ranks > 0, t.clues.algorithmGBps >= exactEnoughGBps
	if isKnown {
		f.traffic = t.op.ring(t.ranks).traffic
	}
	if isPrinted && (!isKnown || math.Abs(t.clues.ratio()-f.traffic) > 0.005+0.02/t.clues.algorithmGBps) {
		if f.traffic = t.clues.ratio(); isKnown {
			f.warn("the log's bus bandwidth is not that of %s, and is kept as it is; before predicting, check --op and --ranks", t)
		}
	} else if !isKnown {
		f.warn("the bus bandwidth is unknown without the operation and the rank count; give --op and --ranks")
	}
}

func (f *Fit) describe(points []point) {
	for _, l := range f.curve {
		s := Segment{FromBytes: int64(l.first), ToBytes: int64(l.last), AlphaUS: l.alpha}
		// A slope that adds under a thousandth to the time is rounding, not bandwidth.
		if l.slope*l.last > l.alpha/1000 {
			if s.AlgorithmGBps = new(1 / l.slope / 1e3); f.traffic > 0 {
				s.BusGBps = new(f.traffic * *s.AlgorithmGBps)
			}
		}
		f.Segments = append(f.Segments, s)
	}
	f.AlphaUS, f.BusGBps = f.Segments[0].AlphaUS, f.Segments[len(f.Segments)-1].BusGBps
	if last := f.curve[len(f.curve)-1]; last.slope*last.last < last.alpha {
		f.warn("latency is most of the time even at the largest size, so the bandwidth is uncertain; measure larger sizes")
	}
	if first := f.curve[0]; first.slope*first.first > first.alpha {
		f.warn("bandwidth is most of the time even at the smallest size, so the latency is uncertain; measure smaller sizes")
	}
	var misses []float64
	for i, p := range points {
		l := f.curve.lineFor(p.size)
		row := Row{int64(p.size), p.time, l.at(p.size), 100 * l.relativeError(p), isSpike(points, i)}
		f.Rows, misses, f.MaxErrorPct = append(f.Rows, row), append(misses, math.Abs(row.ErrorPct)), max(f.MaxErrorPct, math.Abs(row.ErrorPct))
	}
	f.MedianErrorPct = stats.Median(misses)
}

// holdoutError is nil if there are too few points to spare half.
func holdoutError(points []point, mostLines int) *float64 {
	var halves [2][]point
	for i, p := range points {
		halves[i%2] = append(halves[i%2], p)
	}
	if len(halves[1]) < leastPoints {
		return nil
	}
	var misses []float64
	c := fitCurve(halves[0], mostLines)
	for _, p := range halves[1] {
		misses = append(misses, 100*math.Abs(c.lineFor(p.size).relativeError(p)))
	}
	return new(stats.Median(misses))
}
