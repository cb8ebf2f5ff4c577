package trace

import (
	"cmp"
	"slices"
)

// Copy is the traffic of one kind of copy or memset. Its bandwidths are of the events whose size the trace gives.
type Copy struct {
	Name     string  `json:"name"`
	Count    int64   `json:"count"`
	TimeUS   float64 `json:"time_us"`
	Bytes    int64   `json:"bytes,omitempty"`
	GBps     float64 `json:"gbps,omitempty"`
	PeakGBps float64 `json:"peak_gbps,omitempty"`
}

// traffic adds up copies. One byte a nanosecond is 1 GB/s.
type traffic struct {
	count     int64
	time      int64
	bytes     int64
	sizedTime int64 // of the events that give their bytes
	peakGBps  float64
}

func (t *traffic) add(e *gpuEvent) {
	time := max(0, e.length())

	t.count++
	t.time += time

	if e.bytes > 0 {
		t.bytes += e.bytes
		t.sizedTime += time
	}

	if time > 0 {
		t.peakGBps = max(t.peakGBps, float64(e.bytes)/float64(time))
	}
}

func (t *traffic) describe(name string) Copy {
	c := Copy{Name: name, Count: t.count, TimeUS: micros(t.time), Bytes: t.bytes, PeakGBps: t.peakGBps}
	if t.sizedTime > 0 {
		c.GBps = float64(t.bytes) / float64(t.sizedTime)
	}

	return c
}

// copies returns each kind's traffic, longest first.
func (r *recording) copies() []Copy {
	byName := map[int32]*traffic{}

	for i := range r.gpu {
		e := &r.gpu[i]
		if !e.isWork || e.class != Memory {
			continue
		}

		if byName[e.name] == nil {
			byName[e.name] = &traffic{}
		}

		byName[e.name].add(e)
	}

	copies := []Copy{}
	for name, t := range byName {
		copies = append(copies, t.describe(r.names[name].text))
	}

	slices.SortFunc(copies, func(a, b Copy) int {
		return cmp.Or(cmp.Compare(b.TimeUS, a.TimeUS), cmp.Compare(a.Name, b.Name))
	})

	return copies
}
