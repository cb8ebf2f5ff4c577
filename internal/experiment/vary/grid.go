package vary

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/network"
	"github.com/gorun/gorun/internal/analyze/predict"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/units"
)

const maxConfigurations = 256

// Axis is one --vary: a setting of the job, or an argument of its program, and the values to try.
type Axis struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// ParseAxes reads each NAME=VALUE,VALUE...
func ParseAxes(texts []string) ([]Axis, error) {
	var axes []Axis

	count := 1

	for _, text := range texts {
		name, list, _ := strings.Cut(text, "=")
		axis := Axis{Name: strings.TrimLeft(strings.TrimSpace(name), "-")}

		for _, value := range interpose.Split(list, ',') {
			axis.Values = append(axis.Values, strings.TrimSpace(interpose.Unescape(value)))
		}

		if axis.Name == "" || slices.Contains(axis.Values, "") {
			return nil, failure.Usagef("--vary %q is not NAME=VALUE,VALUE..., such as nnodes=1,4,16", text)
		}

		if slices.ContainsFunc(axes, func(other Axis) bool { return other.Name == axis.Name }) {
			return nil, failure.Usagef("--vary has %s twice; give its values in one list", axis.Name)
		}

		count *= len(axis.Values)
		if count > maxConfigurations {
			return nil, failure.Usagef("--vary makes over %d configurations; try fewer values", maxConfigurations)
		}

		axes = append(axes, axis)
	}

	return axes, nil
}

// combinations returns each choice of a value for every axis. The last axis changes fastest.
func combinations(axes []Axis) []map[string]string {
	all := []map[string]string{{}}

	for _, axis := range axes {
		var extended []map[string]string

		for _, settings := range all {
			for _, value := range axis.Values {
				chosen := maps.Clone(settings)
				chosen[axis.Name] = value
				extended = append(extended, chosen)
			}
		}

		all = extended
	}

	return all
}

// apply returns the request with one setting changed.
func apply(request predict.Request, name, value string) (predict.Request, error) {
	var err error

	switch name {
	case "nnodes":
		request.Job.Nodes, err = units.IntBetween(1, network.MaxNodes)(value)
	case "nproc", "nproc-per-node", "nproc_per_node":
		request.Job.GPUsPerNode, err = units.IntBetween(1, network.MaxGPUsPerNode)(value)
	case "rank-order":
		request.Job.Order, err = network.ParseOrder(value)
	case "cluster":
		request.Model, err = network.Load(value)
	default:
		request = withArgument(request, name, value)
	}

	if err != nil {
		return request, failure.Usagef("--vary %s: %w", name, err)
	}

	return request, nil
}

// withArgument sets a workload's parameter. For a program it fills in {NAME}, or else adds --NAME=VALUE.
func withArgument(request predict.Request, name, value string) predict.Request {
	if request.Workload != nil {
		workload := *request.Workload
		workload.Params = maps.Clone(workload.Params)
		workload.Params[name] = value
		request.Workload = &workload

		return request
	}

	program := *request.Program
	program.Args = slices.Clone(program.Args)
	request.Program = &program
	request.Env = slices.Clone(request.Env)

	placeholder := "{" + name + "}"
	isFilledIn := false

	for _, words := range [][]string{program.Args, request.Env} {
		for i, word := range words {
			isFilledIn = isFilledIn || strings.Contains(word, placeholder)
			words[i] = strings.ReplaceAll(word, placeholder, value)
		}
	}

	if !isFilledIn {
		program.Args = append(program.Args, "--"+name+"="+value)
	}

	return request
}

// evaluateBatch works out --global-batch: numbers and names, joined by * and /.
func evaluateBatch(formula string, settings map[string]string, job network.Job) (float64, error) {
	values := maps.Clone(settings)
	values["nnodes"] = fmt.Sprint(job.Nodes)
	values["nproc"] = fmt.Sprint(job.GPUsPerNode)
	values["world_size"] = fmt.Sprint(job.Ranks())

	batch := 1.0

	for term := range strings.SplitSeq(strings.ReplaceAll(formula, "/", "*/"), "*") {
		word, isDivisor := strings.CutPrefix(strings.TrimSpace(term), "/")
		word = strings.Trim(word, " {}")

		text, isName := values[word]
		if !isName {
			text = word
		}

		factor, err := units.ParseFloat(text)
		if err != nil || factor <= 0 {
			return 0, failure.Usagef("--global-batch: %.40q is no positive number; use numbers and %s, with * and /",
				text, strings.Join(slices.Sorted(maps.Keys(values)), ", "))
		}

		if isDivisor {
			factor = 1 / factor
		}

		batch *= factor
	}

	return batch, nil
}
