package report

import (
	"fmt"
	"io"
	"strconv"

	"github.com/gorun/gorun/internal/analyze/network"
	"github.com/gorun/gorun/units"
)

// Cluster describes a cluster model that was just fitted, as "text" or "html".
func Cluster(w io.Writer, format string, f *network.Fitted) error {
	d := document{
		Title:    "Cluster model " + f.Name,
		Facts:    []string{joinNonEmpty(": ", "cluster "+f.Name, f.Model.GPU)},
		Table:    newTable("operation", "nodes × GPUs", "sizes", "median error of the formulas alone"),
		Notes:    []string{"At these shapes the model gives the measured times. The errors hint at those elsewhere."},
		Warnings: f.Warnings,
	}

	describe := func(name string, link *network.FittedLink) {
		if link != nil {
			d.Facts = append(d.Facts, fmt.Sprintf("%s: %s GB/s, %s a hop",
				name, formatRounded(link.GBps), units.FormatMicros(link.LatencyUS)))
		}
	}
	describe("between a node's GPUs", f.NodeLink)
	describe("network, for each GPU", f.Network)

	for _, t := range f.Tables {
		d.Table.addRow(string(t.Op), t.String(), strconv.Itoa(t.Sizes), formatPercent(t.FormulaErrorPct))
	}
	return d.write(w, format)
}

// Collective writes the predicted time of one collective, as "text" or "html".
func Collective(w io.Writer, format string, c *network.Collective) error {
	answer := fmt.Sprintf("Predicted: %s of %s on %s takes %s, at a bus bandwidth of %s GB/s.",
		c.Op, units.FormatSize(c.Bytes), describeJob(c.Shape, c.Cluster), units.FormatMicros(c.TimeUS),
		formatRounded(c.BusGBps))

	d := document{Title: "Predicted collective", Notes: []string{c.Assumes}, Warnings: c.Warnings}
	d.lead(format, answer)
	d.Sections = nonEmptyTables(orderSection("time", c.Orders))
	return d.write(w, format)
}

// lead puts the answer first: as a page's conclusion, or as the first line of text.
func (d *document) lead(format, answer string) {
	if format == formatHTML {
		d.Conclusion = answer
		return
	}
	d.Facts = append([]string{answer}, d.Facts...)
}

func describeJob(shape network.Shape, cluster string) string {
	return fmt.Sprintf("%s (%s × %d) of cluster %s",
		units.Count(shape.Ranks(), "GPU"), units.Count(shape.Nodes, "node"), shape.GPUsPerNode, cluster)
}

func orderSection(timeHeader string, orders []network.OrderTime) section {
	t := newTable("rank order", "routing", timeHeader, "speed-up")
	for _, order := range orders {
		t.addRow(string(order.Order), string(order.Routing), units.FormatMicros(order.TimeUS),
			fmt.Sprintf("%.2f×", orders[0].TimeUS/order.TimeUS))
	}

	return section{
		Heading: "What rank order is worth",
		Text: "--rank-order topology gives that order. Fair routing is up to the network's operator: " +
			"gorun cannot set routes.",
		Table: t,
	}
}
