package trace

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/gorun/gorun/internal/measure/results"
)

// The units in which two traces are compared.
const (
	PerStep   = "step"
	PerLaunch = "launch"
	PerTrace  = "trace"
)

// Diff is how trace B differs from trace A. Its times and counts are for one rank and one unit, which Per names.
type Diff struct {
	Schema  int           `json:"schema"`
	Per     string        `json:"per"`
	A       Side          `json:"a"`
	B       Side          `json:"b"`
	DeltaUS float64       `json:"delta_us"`
	Places  []PlaceChange `json:"places"`
	// Changes are the largest in self time, and CountChanges the largest in the number of events.
	Changes      []Change `json:"changes"`
	CountChanges []Change `json:"count_changes"`
	Verdict      Verdict  `json:"verdict"`
	Warnings     []string `json:"warnings"`
}

// Side describes one of the traces.
type Side struct {
	Path   string `json:"path"`
	Device string `json:"device,omitempty"`
	Ranks  int    `json:"ranks"`
	// Steps and Launches are summed over the ranks.
	Steps    int     `json:"steps"`
	Launches int     `json:"launches"`
	TimeUS   float64 `json:"time_us"`

	totals     totals
	elapsed    int64
	lacksSteps bool    // some rank has no whole step
	isCapped   bool    // some rank's recorder dropped events
	unitCount  float64 // how many of the diff's units it holds
}

// PlaceChange compares the summed self time of a place.
type PlaceChange struct {
	Place   Place   `json:"place"`
	AUS     float64 `json:"a_us"`
	BUS     float64 `json:"b_us"`
	DeltaUS float64 `json:"delta_us"`
}

// Change compares the calls, operators or kernels of one name.
type Change struct {
	Name        string  `json:"name"`
	Place       Place   `json:"place"`
	A           Usage   `json:"a"`
	B           Usage   `json:"b"`
	DeltaSelfUS float64 `json:"delta_self_us"`
}

// Usage is one side of a [Change].
type Usage struct {
	Count         float64 `json:"count"`
	TimeUS        float64 `json:"time_us"`
	SelfUS        float64 `json:"self_us"`
	PerCallUS     float64 `json:"per_call_us,omitempty"`
	SelfPerCallUS float64 `json:"self_per_call_us,omitempty"`
}

// Compare reads two traces, each a file or a directory.
func Compare(pathA, pathB string, options Options) (*Diff, error) {
	d := &Diff{Schema: results.Schema, Warnings: []string{}}

	var err error

	d.A, err = d.loadSide(pathA, options)
	if err != nil {
		return nil, err
	}

	d.B, err = d.loadSide(pathB, options)
	if err != nil {
		return nil, err
	}

	if (d.A.Device == "cpu") != (d.B.Device == "cpu") {
		d.Warnings = append(d.Warnings, "only one of the traces is from the CPU driver, so their times do not compare")
	}

	d.chooseUnit()
	d.DeltaUS = d.B.TimeUS - d.A.TimeUS

	changes := d.allChanges()

	d.Places = sumByPlace(changes)
	d.Verdict = d.judge(changes)
	d.Changes = largestChanges(changes, options.Top, func(c Change) float64 { return c.DeltaSelfUS })
	d.CountChanges = largestChanges(changes, options.Top, d.countDelta)

	return d, nil
}

func (d *Diff) loadSide(path string, options Options) (Side, error) {
	j, err := loadJob([]string{path}, options)
	if err != nil {
		return Side{}, err
	}

	s := Side{Path: path, Device: j.device(), Ranks: len(j.ranks), totals: totals{}}

	for _, r := range j.ranks {
		s.Steps += r.Steps
		s.Launches += r.Launches.Calls
		s.elapsed += r.elapsed
		s.lacksSteps = s.lacksSteps || r.Steps == 0
		s.isCapped = s.isCapped || r.DroppedEvents > 0
		s.totals.merge(r.totals)

		if !r.hasGPU {
			r.warn("it " + hasOnlyHostEvents)
		}
	}

	d.Warnings = append(d.Warnings, j.allWarnings()...)

	return s, nil
}

// chooseUnit finds what both traces can be divided by, so that their lengths do not matter.
func (d *Diff) chooseUnit() {
	a, b := &d.A, &d.B

	bothLaunch := a.Launches > 0 && b.Launches > 0
	lengthsDiffer := a.isCapped || b.isCapped || a.lacksSteps != b.lacksSteps

	switch {
	case !a.lacksSteps && !b.lacksSteps:
		d.Per = PerStep
		a.divideInto(a.Steps)
		b.divideInto(b.Steps)
	case bothLaunch && lengthsDiffer:
		d.Per = PerLaunch
		a.divideInto(a.Launches)
		b.divideInto(b.Launches)
	default:
		d.Per = PerTrace
		a.divideInto(a.Ranks)
		b.divideInto(b.Ranks)

		d.Warnings = append(d.Warnings, "without ProfilerStep marks in both, the traces are compared whole: "+
			"unless they hold the same work, trust only the times per call")
	}
}

func (s *Side) divideInto(unitCount int) {
	s.unitCount = float64(unitCount)
	s.TimeUS = micros(s.elapsed) / s.unitCount
}

func (s *Side) usage(key totalKey) Usage {
	t := s.totals[key]
	if t.count == 0 {
		return Usage{}
	}

	count := float64(t.count)

	return Usage{
		Count:         count / s.unitCount,
		TimeUS:        micros(t.time) / s.unitCount,
		SelfUS:        micros(t.selfTime) / s.unitCount,
		PerCallUS:     micros(t.time) / count,
		SelfPerCallUS: micros(t.selfTime) / count,
	}
}

// allChanges compares every name that either trace has, in order of name.
func (d *Diff) allChanges() []Change {
	inEither := maps.Clone(d.A.totals)
	maps.Copy(inEither, d.B.totals)

	var changes []Change

	for _, key := range slices.SortedFunc(maps.Keys(inEither), totalKey.compare) {
		a := d.A.usage(key)
		b := d.B.usage(key)
		change := Change{Name: key.name, Place: key.place, A: a, B: b, DeltaSelfUS: b.SelfUS - a.SelfUS}
		changes = append(changes, change)
	}

	return changes
}

// sumByPlace leaves out the places in which neither trace has any time.
func sumByPlace(changes []Change) []PlaceChange {
	var sums []PlaceChange

	for _, place := range places {
		p := PlaceChange{Place: place}

		for _, c := range changes {
			if c.Place == place {
				p.AUS += c.A.SelfUS
				p.BUS += c.B.SelfUS
			}
		}

		if p.AUS+p.BUS > 0 {
			p.DeltaUS = p.BUS - p.AUS
			sums = append(sums, p)
		}
	}

	return sums
}

// countDelta returns the change in a name's count, or 0 if that means nothing.
func (d *Diff) countDelta(c Change) float64 {
	// A trace that ends inside a step has its events in slightly different proportions.
	const perLaunchTolerance = 0.02

	delta := c.B.Count - c.A.Count
	isWithinTolerance := d.Per == PerLaunch && math.Abs(delta) <= perLaunchTolerance*c.A.Count

	if c.Name == betweenEvents || isWithinTolerance {
		return 0
	}

	return delta
}

// largestChanges returns the changes whose delta is furthest from zero, and none whose delta is zero.
func largestChanges(changes []Change, limit int, delta func(Change) float64) []Change {
	changed := []Change{}

	for _, c := range changes {
		if delta(c) != 0 {
			changed = append(changed, c)
		}
	}

	slices.SortStableFunc(changed, func(a, b Change) int { return cmp.Compare(math.Abs(delta(b)), math.Abs(delta(a))) })

	return changed[:min(limit, len(changed))]
}
