package sweep

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// Continue makes the plan a continuation of a saved sweep. It refuses if the two would not measure
// the same thing. Only the number of rounds may change, and only upwards.
func (p *Plan) Continue(saved results.Manifest) error {
	if difference := differs(saved, p.Manifest); difference != "" {
		return failure.Usagef("cannot resume: %s; restore it, or start a new sweep with another --out", difference)
	}
	if saved.Gorun != p.Manifest.Gorun {
		p.warn(fmt.Sprintf("the sweep was begun by gorun %s and continued by %s", saved.Gorun, p.Manifest.Gorun))
	}
	if saved.Host != p.Manifest.Host || saved.Device.Driver != p.Manifest.Device.Driver {
		p.warn("the sweep was continued on another host or driver")
	}
	p.warn(saved.Warnings...)
	p.Manifest.Seed, p.Manifest.Started = saved.Seed, saved.Started
	if p.Manifest.Rounds <= saved.Rounds {
		p.Manifest.Rounds, p.Manifest.Options = saved.Rounds, saved.Options
	}
	return nil
}

func differs(saved, now results.Manifest) string {
	if saved.Device.Kind != now.Device.Kind || saved.Device.Name != now.Device.Name {
		return fmt.Sprintf("the device was %s and is now %s", saved.Device.Name, now.Device.Name)
	}
	if saved.Nodes != now.Nodes {
		return fmt.Sprintf("it ran on %s and now has %d", units.Count(max(1, saved.Nodes), "node"), max(1, now.Nodes))
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(saved.Options)), slices.Sorted(maps.Keys(now.Options))) {
		if name != "rounds" && !slices.Equal(saved.Options[name], now.Options[name]) {
			return fmt.Sprintf("%s was %q and is now %q", name, saved.Options[name], now.Options[name])
		}
	}
	sameContent := func(a, b results.Library) bool { return a.SHA256 == b.SHA256 }
	for i, variant := range now.Variants {
		if i >= len(saved.Variants) || !slices.EqualFunc(saved.Variants[i].Libraries, variant.Libraries, sameContent) {
			return fmt.Sprintf("the library of interposer %s has changed", variant.Label)
		}
	}
	// Through JSON, since a saved whole number comes back as a float. Cells always encode.
	before, _ := json.Marshal(saved.Cells)
	after, _ := json.Marshal(now.Cells)
	if string(before) != string(after) {
		return "the workloads' defaults or the rank counts have changed"
	}
	return ""
}
