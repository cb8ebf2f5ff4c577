package network

import (
	"fmt"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// Collective is the prediction for one collective among all of a job's ranks.
type Collective struct {
	Schema    int    `json:"schema"`
	Predicted bool   `json:"predicted"`
	Cluster   string `json:"cluster"`
	WorldSize int    `json:"world_size"`
	Shape

	Op            fit.Operation `json:"op"`
	Bytes         int64         `json:"bytes"`
	TimeUS        float64       `json:"time_us"`
	AlgorithmGBps float64       `json:"algbw_gbps"`
	BusGBps       float64       `json:"busbw_gbps"`
	Orders        []OrderTime   `json:"rank_orders,omitempty"`
	Assumes       string        `json:"assumes"`
	Warnings      []string      `json:"warnings"`
}

// OrderTime is a time under one order of the nodes and one kind of routing.
type OrderTime struct {
	Order   Order   `json:"rank_order"`
	Routing Routing `json:"routing"`
	TimeUS  float64 `json:"time_us"`
}

// ParseOrder reads --rank-order. Nothing is known of a given order, so it is taken to be the worst.
func ParseOrder(text string) (Order, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "topology":
		return Topology, nil
	case "given", "interleaved":
		return Interleaved, nil
	default:
		return "", suggest.Unknown("rank order", text, []string{"given", "topology"})
	}
}

// parseCollective reads OP:SIZE.
func parseCollective(text string) (fit.Operation, int64, error) {
	name, size, hasSize := strings.Cut(text, ":")
	if !hasSize {
		return "", 0, fmt.Errorf("%.40q is not OP:SIZE, such as all_reduce:512m", text)
	}

	op, err := fit.ParseOperation(name)
	if err != nil {
		return "", 0, err
	}

	bytes, err := units.ParseSize(size)
	if err == nil && bytes < 1 {
		err = fmt.Errorf("a collective of %s bytes moves nothing", size)
	}

	return op, bytes, err
}

// Predict answers --collective OP:SIZE.
func (m *Model) Predict(job Job, collective string) (*Collective, error) {
	op, bytes, err := parseCollective(collective)
	if err != nil {
		return nil, failure.Usagef("--collective: %w", err)
	}

	if err := m.Check(job); err != nil {
		return nil, err
	}

	timeOn := func(m *Model, job Job) float64 { return m.Time(job, job.World(), op, float64(bytes)) }

	c := &Collective{
		Schema:    results.Schema,
		Predicted: true,
		Cluster:   m.Name,
		WorldSize: job.Ranks(),
		Shape:     job.Shape,
		Op:        op,
		Bytes:     bytes,
		TimeUS:    timeOn(m, job),
		Orders:    m.CompareOrders(job, timeOn),
		Assumes:   "This is a prediction, not a measurement. It assumes no stragglers and no other traffic.",
		Warnings:  append([]string{}, m.Warnings(job)...),
	}

	if c.TimeUS > 0 {
		c.AlgorithmGBps = float64(bytes) / c.TimeUS / float64(gigabytesPerSecond)
		c.BusGBps = c.AlgorithmGBps * op.BusFactor(job.Ranks())
	}

	return c, nil
}

// CompareOrders returns a time under each order and routing, from the worst to the best.
// It returns nothing if the job's traffic stays under one switch, or the model has none.
func (m *Model) CompareOrders(job Job, timeOn func(*Model, Job) float64) []OrderTime {
	if m.Switches == nil || job.Nodes <= m.Switches.NodesPerLeaf {
		return nil
	}

	var times []OrderTime

	for _, order := range []Order{Interleaved, Topology} {
		job.Order = order

		for _, routing := range []Routing{ECMP, Fair} {
			times = append(times, OrderTime{order, routing, timeOn(m.WithRouting(routing), job)})
		}
	}

	return times
}
