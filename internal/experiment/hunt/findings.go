package hunt

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
	"github.com/gorun/gorun/launcher"
)

// addFindings puts the anomalies in the result, the worst first.
func (e *Experiment) addFindings(anomalies []*Anomaly) {
	for _, anomaly := range anomalies {
		e.Result.Findings = append(e.Result.Findings, e.findingOf(anomaly))
	}

	slices.SortStableFunc(e.Result.Findings, func(a, b results.Finding) int { return cmp.Compare(b.Ratio, a.Ratio) })
}

func (e *Experiment) findingOf(anomaly *Anomaly) results.Finding {
	finding := results.Finding{
		Minimised:  anomaly.Minimised,
		Conditions: []results.Condition{},
		Command:    e.commandAt(anomaly.Point),
	}
	finding.Ratio, finding.CI = anomaly.Score.Ratio()

	for i := range e.space {
		if anomaly.Matters(i) {
			finding.Conditions = append(finding.Conditions, e.conditionOf(anomaly, i))
		}
	}

	return finding
}

// conditionOf says at which values of one dimension the anomaly appears.
func (e *Experiment) conditionOf(anomaly *Anomaly, index int) results.Condition {
	dimension := e.space[index]
	scores := anomaly.Scores[index]
	condition := results.Condition{Name: strings.TrimPrefix(dimension.Name, "--")}

	for _, value := range slices.Sorted(maps.Keys(scores)) {
		sample := results.Sample{Value: dimension.Values[value], Ratio: math.Exp(scores[value])}
		condition.Samples = append(condition.Samples, sample)
	}

	if dimension.Ordered {
		first, last := anomaly.Span(index)
		if first > 0 {
			condition.AtLeast = dimension.Values[first]
		}

		if last < len(dimension.Values)-1 {
			condition.AtMost = dimension.Values[last]
		}

		return condition
	}

	for value, isWithin := range anomaly.Within[index] {
		// An anomaly that was not minimised has no scores, and only its own point is within it.
		_, wasMeasured := scores[value]
		if isWithin && (wasMeasured || !anomaly.Minimised) {
			condition.OneOf = append(condition.OneOf, dimension.Values[value])
		}
	}

	return condition
}

// commandAt returns the shell command that measures a point again: a sweep for an overhead, and a
// plain run for a collapse. Secrets are redacted.
func (e *Experiment) commandAt(point Point) string {
	request := e.jobAt(point)
	interposer := secret.Redact("", request.Interposer.String())
	isSweep := e.Request.Collapse == ""

	pair := func(key, value string) string {
		value = secret.Redact(key, value)
		if isSweep {
			value = interpose.Escape(value) // a sweep would read a comma as a list
		}

		return key + "=" + value
	}

	words := []string{"gorun", request.Workload, "--interposer", interposer}
	if isSweep {
		words = []string{"gorun", "sweep", request.Workload, "--interposer", interpose.None + "," + interposer}
	}

	words = append(words, "--device", e.Result.Device.Kind, "--case", interpose.Escape(request.Cases[0]))

	if request.Ranks > 1 {
		words = append(words, "--nproc", strconv.Itoa(request.Ranks))
	}

	if request.Limits.Memory != (interpose.Memory{}) {
		words = append(words, "--gpu-memory", request.Limits.AsAsked())
	}

	for _, entry := range request.Env {
		key, value, _ := strings.Cut(entry, "=")
		words = append(words, "--env", pair(key, value))
	}

	for i, dimension := range e.space {
		// A --range may have moved the dimension's default away from the workload's.
		if point[i] == dimension.Default && e.Request.Ranges[dimension.Name] == "" {
			delete(request.Params, dimension.Name)
		}
	}

	for _, name := range slices.Sorted(maps.Keys(request.Params)) {
		words = append(words, "--param", pair(name, request.Params[name]))
	}

	return launcher.Quote(words...)
}
