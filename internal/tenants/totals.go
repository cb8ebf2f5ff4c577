package tenants

import (
	"maps"
	"time"
)

// forgetAfter is how long a process or a tenant is remembered. One whose file was removed comes
// back long before, and so is not counted twice.
const forgetAfter = 10 * time.Minute

// totals are figures that only grow.
type totals struct {
	refusals    uint64
	computeNS   uint64
	throttledNS uint64
	seenAt      time.Time
}

type tenantKey struct {
	jobKey
	gpu string
}

type partKey struct {
	tenantKey
	pid       int32
	startedAt int64
}

// history keeps the totals of a tenant's processes that have ended. Without it a tenant's totals
// would fall, which Prometheus takes for a restart from zero.
type history struct {
	tenants map[tenantKey]totals
	parts   map[partKey]totals
}

func newHistory() history {
	return history{tenants: map[tenantKey]totals{}, parts: map[partKey]totals{}}
}

// update adds what the tenant's processes have done since they were last seen, and returns the sums.
func (h history) update(key tenantKey, parts []part, now time.Time) totals {
	sums := h.tenants[key]
	sums.seenAt = now

	for _, p := range parts {
		at := partKey{tenantKey: key, pid: p.PID, startedAt: p.StartedAt}
		before := h.parts[at]
		after := totals{
			refusals:    max(before.refusals, p.gpu.Refusals),
			computeNS:   max(before.computeNS, p.gpu.ComputeNS),
			throttledNS: max(before.throttledNS, p.gpu.ThrottledNS),
			seenAt:      now,
		}

		sums.refusals += after.refusals - before.refusals
		sums.computeNS += after.computeNS - before.computeNS
		sums.throttledNS += after.throttledNS - before.throttledNS
		h.parts[at] = after
	}

	h.tenants[key] = sums

	return sums
}

func (h history) forgetOld(now time.Time) {
	isOld := func(t totals) bool { return now.Sub(t.seenAt) > forgetAfter }

	maps.DeleteFunc(h.tenants, func(_ tenantKey, t totals) bool { return isOld(t) })
	maps.DeleteFunc(h.parts, func(_ partKey, t totals) bool { return isOld(t) })
}
