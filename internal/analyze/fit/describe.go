package fit

import (
	"math"

	"github.com/gorun/gorun/internal/measure/stats"
)

// Segment is one line of the model. It has no bandwidth if its time does not grow with the size.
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
	// Spike says that the lines were fitted without this row. It still counts in the errors.
	Spike bool `json:"spike,omitempty"`
}

// describeSegments reports the lines, and warns if the sizes span too little to show both α and β.
func (f *Fit) describeSegments() {
	for _, l := range f.curve {
		f.Segments = append(f.Segments, newSegment(l, f.busFactor))
	}

	f.AlphaUS = f.Segments[0].AlphaUS
	f.BusGBps = f.Segments[len(f.Segments)-1].BusGBps

	if last := f.curve[len(f.curve)-1]; last.slope*last.maxSize < last.alpha {
		f.warn("latency is most of the time even at the largest size, so the bandwidth is uncertain; " +
			"measure larger sizes")
	}

	if first := f.curve[0]; first.slope*first.minSize > first.alpha {
		f.warn("bandwidth is most of the time even at the smallest size, so the latency is uncertain; " +
			"measure smaller sizes")
	}
}

func newSegment(l line, busFactor float64) Segment {
	// A slope that adds less than this share to the time is rounding, not bandwidth.
	const negligible = 0.001

	segment := Segment{FromBytes: int64(l.minSize), ToBytes: int64(l.maxSize), AlphaUS: l.alpha}
	if l.slope*l.maxSize <= negligible*l.alpha {
		return segment
	}

	algorithmGBps := gbps(1, l.slope)
	segment.AlgorithmGBps = &algorithmGBps

	if busFactor > 0 {
		segment.BusGBps = new(busFactor * algorithmGBps)
	}

	return segment
}

// describeErrors compares each point with the model.
func (f *Fit) describeErrors(points []point) {
	var errorsPct []float64

	for i, p := range points {
		l := f.curve.lineFor(p.size)
		row := Row{
			Bytes:      int64(p.size),
			MeasuredUS: p.time,
			FittedUS:   l.timeAt(p.size),
			ErrorPct:   100 * l.relativeError(p),
			Spike:      isSpike(points, i),
		}

		f.Rows = append(f.Rows, row)
		f.MaxErrorPct = max(f.MaxErrorPct, math.Abs(row.ErrorPct))
		errorsPct = append(errorsPct, math.Abs(row.ErrorPct))
	}

	f.MedianErrorPct = stats.Median(errorsPct)
}

// holdoutError fits the even points, and returns the median error on the odd ones, in percent.
// It returns nil if there are too few points to spare half.
func holdoutError(points []point, maxLines int) *float64 {
	var even, odd []point

	for i, p := range points {
		if i%2 == 0 {
			even = append(even, p)
		} else {
			odd = append(odd, p)
		}
	}

	if len(odd) < minLinePoints {
		return nil
	}

	model := fitCurve(even, maxLines)

	var errorsPct []float64
	for _, p := range odd {
		errorsPct = append(errorsPct, 100*math.Abs(model.lineFor(p.size).relativeError(p)))
	}

	return new(stats.Median(errorsPct))
}
