package trace

import (
	"fmt"
	"slices"
)

// arrival is how long a rank took to reach a step's collectives. Every rank shows the same step time, since
// the early ones wait inside the collectives, so each measure leaves that wait out.
type arrival struct {
	step int64
	// ownWork is the step less its collectives.
	ownWork int64
	// onHost runs from the step's start to the call of its last collective, less the time inside CUDA and NCCL.
	// Where ranks take turns on a device, kernels and the calls that wait for them show only whose turn it was.
	onHost int64
}

// collective is a communication kernel, or a collective that gloo runs on the host.
type collective struct {
	span

	calledAt int64
}

// collectives returns them in order.
func (r *recording) collectives() []collective {
	var all []collective

	for i := range r.gpu {
		if e := &r.gpu[i]; e.class == Communication {
			all = append(all, collective{e.span, r.launchTime(e)})
		}
	}

	for _, e := range r.host {
		if r.names[e.name].isHostCollective {
			all = append(all, collective{e.span, e.start})
		}
	}

	slices.SortFunc(all, func(a, b collective) int { return a.compare(b.span) })

	return all
}

// arrivals returns them by the step's name.
func (r *recording) arrivals() map[string]arrival {
	collectives := r.collectives()
	if len(r.steps) == 0 {
		return arrivalWithoutSteps(collectives)
	}

	communication := make([]union, len(r.steps))
	lastCall := make([]int64, len(r.steps)) // from the step's start

	for _, c := range collectives {
		if i, found := r.stepAt(c.calledAt); found {
			communication[i].add(c.span)
			lastCall[i] = max(lastCall[i], c.calledAt-r.steps[i].start)
		}
	}

	inCalls := r.timeInGorunCalls()
	arrivals := map[string]arrival{}

	for i, s := range r.steps {
		untilLastCall := s.span
		if len(communication[i]) > 0 {
			untilLastCall.end = s.start + lastCall[i]
		}

		arrivals[r.names[s.name].text] = arrival{
			step:    s.length(),
			ownWork: s.length() - communication[i].length(),
			onHost:  untilLastCall.length() - inCalls.lengthWithin(untilLastCall),
		}
	}

	return arrivals
}

// arrivalWithoutSteps takes the time from the end of the first collective to the end of the last as one step.
// Ranks start their profilers at different times, but they leave a collective together. The step is named after
// the number of collectives, so that only ranks that recorded the same ones are compared.
func arrivalWithoutSteps(collectives []collective) map[string]arrival {
	if len(collectives) < 2 {
		return nil
	}

	var communication union
	for _, c := range collectives {
		communication.add(c.span)
	}

	window := span{collectives[0].end, communication[len(communication)-1].end}
	ownWork := window.length() - communication.lengthWithin(window)
	name := fmt.Sprint(len(collectives), " collectives")

	return map[string]arrival{name: {step: window.length(), ownWork: ownWork, onHost: ownWork}}
}

// timeInGorunCalls returns when the host was inside CUDA or NCCL. It is empty unless gorun wrote the trace.
func (r *recording) timeInGorunCalls() union {
	if r.gorun == nil {
		return nil
	}

	return r.hostTime(r.isCall)
}
