package trace

import (
	"cmp"
	"slices"
)

// Copy is the traffic of one kind of copy or memset. Its bandwidths are of those whose size the trace gives.
type Copy struct {
	Name     string  `json:"name"`
	Count    int64   `json:"count"`
	TimeUS   float64 `json:"time_us"`
	Bytes    int64   `json:"bytes,omitempty"`
	GBps     float64 `json:"gbps,omitempty"`
	PeakGBps float64 `json:"peak_gbps,omitempty"`
}

func (r *recording) copies() []Copy {
	type traffic struct {
		count, time, bytes, sizedTime int64
		peak                          float64
	}
	byName := map[int32]traffic{}
	for i := range r.gpu {
		e := &r.gpu[i]
		if !e.isWork || e.class != Memory {
			continue
		}
		t, time := byName[e.name], max(0, e.length())
		if t.count, t.time = t.count+1, t.time+time; e.bytes > 0 {
			t.bytes, t.sizedTime = t.bytes+e.bytes, t.sizedTime+time
		}
		if time > 0 {
			t.peak = max(t.peak, float64(e.bytes)/float64(time))
		}
		byName[e.name] = t
	}
	copies := []Copy{}
	for name, t := range byName {
		c := Copy{Name: r.names[name].text, Count: t.count, TimeUS: micros(t.time), Bytes: t.bytes, PeakGBps: t.peak}
		if t.sizedTime > 0 {
			c.GBps = float64(t.bytes) / float64(t.sizedTime)
		}
		copies = append(copies, c)
	}
	slices.SortFunc(copies, func(a, b Copy) int { return cmp.Or(cmp.Compare(b.TimeUS, a.TimeUS), cmp.Compare(a.Name, b.Name)) })
	return copies
}
