package predict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/analyze/network"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/units"
)

// Result is the prediction for a job. If the job does not fit, it has no times.
type Result struct {
	Schema    int    `json:"schema"`
	Predicted bool   `json:"predicted"`
	Gorun     string `json:"gorun_version"`
	Program   string `json:"program"`
	Case      string `json:"case,omitempty"`
	Cluster   string `json:"cluster"`
	WorldSize int    `json:"world_size"`
	network.Shape

	// Device is what compute was measured on.
	Device    Device `json:"device"`
	TargetGPU string `json:"target_gpu,omitempty"`

	*Times

	Fits            bool  `json:"fits"`
	PeakMemoryBytes int64 `json:"peak_memory_bytes,omitempty"`
	// PeakReservedBytes is the part of the peak that PyTorch's allocator held.
	PeakReservedBytes int64 `json:"peak_reserved_bytes,omitempty"`
	TargetMemoryBytes int64 `json:"target_memory_bytes"`

	Trace    string   `json:"trace,omitempty"`
	Assumes  string   `json:"assumes"`
	Warnings []string `json:"warnings"`
}

// Device is a real GPU, or the CPU driver.
type Device struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// Times are those of one step. In a pipeline, communication is that of the busiest stage.
type Times struct {
	StepMS       float64 `json:"step_ms"`
	Steps        int     `json:"steps"`
	StepsFoundBy string  `json:"steps_found_by"`
	// CommunicationMS adds up the collectives. The exposed part is what the step would gain if they were free.
	CommunicationMS float64 `json:"communication_ms"`
	ExposedMS       float64 `json:"exposed_communication_ms"`
	HiddenMS        float64 `json:"hidden_communication_ms"`

	Groups   []Group   `json:"groups"`
	Pipeline *Pipeline `json:"pipeline,omitempty"`
	// Orders gives CommunicationMS under each rank order and routing.
	Orders []network.OrderTime `json:"rank_orders,omitempty"`
}

// Group is one process group's communication in a step.
type Group struct {
	Name string `json:"name"`
	network.Shape

	Operations      []fit.Operation `json:"operations"`
	Calls           float64         `json:"calls"`
	Bytes           float64         `json:"bytes"`
	CommunicationMS float64         `json:"communication_ms"`
	ExposedMS       float64         `json:"exposed_ms"`
	HiddenMS        float64         `json:"hidden_ms"`
}

// Pipeline describes the stages.
type Pipeline struct {
	Microbatches int `json:"microbatches"`
	// BubblePct is the share of the step that a stage waits for the others, on average.
	BubblePct float64 `json:"bubble_pct"`
	Stages    []Stage `json:"stages"`
}

// Stage is one rank of a pipeline.
type Stage struct {
	Rank int `json:"rank"`
	// BusyMS is its step with no other stage to wait for.
	BusyMS          float64 `json:"busy_ms"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes"`
}

// Err is the error of a job that does not fit.
func (r *Result) Err() error {
	if r.Fits {
		return nil
	}

	return fmt.Errorf("%s does not fit in %s; shard more, or use a smaller micro-batch",
		r.Program, units.FormatSize(r.TargetMemoryBytes))
}

func (p *Prediction) isOnCPU() bool { return p.device.Kind == hardware.CPU }

// newResult returns the result of a job that does not fit.
func (p *Prediction) newResult() *Result {
	own := p.device.GPUs[0].Name

	r := &Result{
		Schema:            results.Schema,
		Predicted:         true,
		Gorun:             version.String(),
		Program:           p.Name(),
		Cluster:           p.Model.Name,
		WorldSize:         p.Job.Ranks(),
		Shape:             p.Job.Shape,
		Device:            Device{p.device.Kind, own},
		TargetGPU:         p.Model.GPU,
		TargetMemoryBytes: p.targetBytes,
		Warnings:          append([]string{}, p.Model.Warnings(p.Job)...),
		Assumes: "This is a prediction, not a measurement. Compute was measured on " + own +
			", and communication is modelled. It assumes no stragglers.",
	}

	if !p.isOnCPU() && p.Model.GPU != "" && !strings.EqualFold(p.Model.GPU, own) {
		r.Warnings = append(r.Warnings, "the cluster has "+p.Model.GPU+", and compute is not scaled to that from "+own)
	}

	return r
}

func (p *Prediction) result(ranks []*measurement) (*Result, error) {
	busiest := slices.MaxFunc(ranks, func(a, b *measurement) int { return cmp.Compare(a.stepMS(), b.stepMS()) })

	r := p.newResult()
	r.Fits = true
	r.Case = busiest.caseName
	r.Times = busiest.summarise()

	if ranks[0].isTraced {
		r.Trace = p.TraceDir
	}

	for _, m := range ranks {
		r.PeakMemoryBytes = max(r.PeakMemoryBytes, m.peakBytes)
		r.PeakReservedBytes = max(r.PeakReservedBytes, m.reservedBytes)
		results.Warn(&r.Warnings, m.warnings...)
	}

	if len(ranks) == 1 {
		return r, nil
	}

	return r, r.addPipeline(ranks)
}

func (m *measurement) summarise() *Times {
	communication := m.millisByGroup(m.pricer)
	exposed := m.exposedByGroup()

	t := &Times{
		StepMS:          m.stepMS(),
		Steps:           m.steps,
		StepsFoundBy:    m.foundBy,
		CommunicationMS: sum(communication),
		ExposedMS:       sum(exposed),
		Groups:          []Group{},
	}
	t.HiddenMS = max(0, t.CommunicationMS-t.ExposedMS)

	for _, key := range m.groups {
		g := Group{Name: key.name, Shape: key.Shape, CommunicationMS: communication[key], ExposedMS: exposed[key]}
		g.HiddenMS = max(0, g.CommunicationMS-g.ExposedMS)

		for c, count := range m.perStep {
			if c.group == key {
				g.Operations = append(g.Operations, c.op)
				g.Calls += count
				g.Bytes += count * float64(c.bytes)
			}
		}

		slices.Sort(g.Operations)
		g.Operations = slices.Compact(g.Operations)
		t.Groups = append(t.Groups, g)
	}

	if t.CommunicationMS > 0 {
		t.Orders = m.model.CompareOrders(m.job, func(model *network.Model, job network.Job) float64 {
			return 1e3 * sum(m.millisByGroup(newPricer(model, job)))
		})
	}

	return t
}

// addPipeline replaces the busiest stage's step with the whole pipeline's.
func (t *Times) addPipeline(ranks []*measurement) error {
	var schedules []schedule

	t.Pipeline = &Pipeline{}
	busyMS := 0.0

	for _, m := range ranks {
		schedules = append(schedules, m.schedule())
		t.Pipeline.Stages = append(t.Pipeline.Stages, Stage{m.rank, m.stepMS(), m.peakBytes})
		busyMS += m.stepMS()

		for _, a := range m.actions {
			t.Pipeline.Microbatches = max(t.Pipeline.Microbatches, a.microbatch+1)
		}
	}

	stepMS, err := replay(schedules)
	if err != nil {
		return err
	}

	t.StepMS = stepMS
	t.Pipeline.BubblePct = 100 * (1 - busyMS/float64(len(ranks))/stepMS)

	return nil
}
