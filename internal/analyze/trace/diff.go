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

// Diff is how trace B differs from trace A. Its times and counts are for one rank and one Per.
type Diff struct {
	Schema  int           `json:"schema"`
	Per     string        `json:"per"`
	A       Side          `json:"a"`
	B       Side          `json:"b"`
	DeltaUS float64       `json:"delta_us"`
	Places  []PlaceChange `json:"places"`
	// Changes are the largest in self time, and CountChanges those in the number of events.
	Changes      []Change `json:"changes"`
	CountChanges []Change `json:"count_changes"`
	Verdict      Verdict  `json:"verdict"`
	Warnings     []string `json:"warnings"`
}

// Side describes one of the traces.
type Side struct {
	Path     string  `json:"path"`
	Device   string  `json:"device,omitempty"`
	Ranks    int     `json:"ranks"`
	Steps    int     `json:"steps"` // over all ranks, as are the launches
	Launches int     `json:"launches"`
	TimeUS   float64 `json:"time_us"`

	totals   totals
	elapsed  int64
	stepless bool // some rank has no whole step
	capped   bool
	divisor  float64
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

func (s *Side) usage(of subject) Usage {
	t := s.totals[of]
	if t.count == 0 {
		return Usage{}
	}
	count := float64(t.count)
	return Usage{count / s.divisor, micros(t.time) / s.divisor, micros(t.self) / s.divisor, micros(t.time) / count, micros(t.self) / count}
}

func (d *Diff) loadSide(path string, options Options) (Side, error) {
	j, err := load([]string{path}, options)
	if err != nil {
		return Side{}, err
	}
	s := Side{Path: path, Device: j.device(), Ranks: len(j.ranks), totals: totals{}}
	for _, r := range j.ranks {
		s.Steps, s.Launches, s.elapsed = s.Steps+r.Steps, s.Launches+r.Launches.Calls, s.elapsed+r.elapsed
		s.stepless, s.capped = s.stepless || r.Steps == 0, s.capped || r.DroppedEvents > 0
		if s.totals.merge(r.totals); !r.hasGPU {
			r.warn("it " + hostOnly)
		}
	}
	d.Warnings = append(append(d.Warnings, j.warnings...), j.rankWarnings()...)
	return s, nil
}

// chooseUnit finds what the traces can be divided by, so that their lengths do not matter.
func (d *Diff) chooseUnit() {
	a, b := &d.A, &d.B
	switch {
	case !a.stepless && !b.stepless:
		d.Per, a.divisor, b.divisor = PerStep, float64(a.Steps), float64(b.Steps)
	case a.Launches > 0 && b.Launches > 0 && (a.capped || b.capped || a.stepless != b.stepless):
		d.Per, a.divisor, b.divisor = PerLaunch, float64(a.Launches), float64(b.Launches)
	default:
		d.Per, a.divisor, b.divisor = PerTrace, float64(a.Ranks), float64(b.Ranks)
		d.Warnings = append(d.Warnings, "without ProfilerStep marks in both, the traces are compared whole: unless they hold the same work, trust only the times per call")
	}
	a.TimeUS, b.TimeUS = micros(a.elapsed)/a.divisor, micros(b.elapsed)/b.divisor
	d.DeltaUS = b.TimeUS - a.TimeUS
}

// Compare reads two traces, each a file or a directory.
func Compare(pathA, pathB string, options Options) (d *Diff, err error) {
	d = &Diff{Schema: results.Schema, Warnings: []string{}}
	if d.A, err = d.loadSide(pathA, options); err != nil {
		return nil, err
	}
	if d.B, err = d.loadSide(pathB, options); err != nil {
		return nil, err
	}
	if (d.A.Device == "cpu") != (d.B.Device == "cpu") {
		d.Warnings = append(d.Warnings, "only one of the traces is from the CPU driver, so their times do not compare")
	}
	d.chooseUnit()
	subjects := maps.Clone(d.A.totals)
	maps.Copy(subjects, d.B.totals)
	var changes []Change
	for _, s := range slices.SortedFunc(maps.Keys(subjects), subject.compare) {
		a, b := d.A.usage(s), d.B.usage(s)
		changes = append(changes, Change{s.name, s.place, a, b, b.SelfUS - a.SelfUS})
	}
	for _, place := range places {
		p := PlaceChange{Place: place}
		for _, c := range changes {
			if c.Place == place {
				p.AUS, p.BUS = p.AUS+c.A.SelfUS, p.BUS+c.B.SelfUS
			}
		}
		if p.DeltaUS = p.BUS - p.AUS; p.AUS+p.BUS > 0 {
			d.Places = append(d.Places, p)
		}
	}
	d.Verdict = d.judge(changes)
	d.Changes = largest(changes, options.Top, func(c Change) float64 { return c.DeltaSelfUS })
	d.CountChanges = largest(changes, options.Top, func(c Change) float64 {
		// A trace that ends inside a step has its events in slightly different proportions.
		if delta := c.B.Count - c.A.Count; c.Name != betweenEvents && (d.Per != PerLaunch || math.Abs(delta) > 0.02*c.A.Count) {
			return delta
		}
		return 0
	})
	return d, nil
}

// largest returns the changes whose size is furthest from zero, and none that is zero.
func largest(changes []Change, most int, size func(Change) float64) []Change {
	changed := slices.DeleteFunc(append([]Change{}, changes...), func(c Change) bool { return size(c) == 0 })
	slices.SortStableFunc(changed, func(a, b Change) int { return cmp.Compare(math.Abs(size(b)), math.Abs(size(a))) })
	return changed[:min(most, len(changed))]
}
