package interposers

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/plugins"
)

var modelCosts = []string{"getenv", "slots", "clock", "limiter", "devicecount"}

// HAMiModel pays the five per-call costs of the old HAMi, each with its own switch.
var HAMiModel = plugins.Interposer{
	Name:    "hami-model",
	Summary: "A model of the old HAMi's five per-call costs. It is not HAMi, and keeps no limit.",
	Options: []plugins.Param{plugins.String("costs", "all", "all, none, or some of "+strings.Join(modelCosts, "+"))},
	Model:   true,
	Library: pathOf(native.HAMiModel),
	Prepare: func(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
		costs := request.Options.String("costs")
		if costs == "all" {
			costs = strings.Join(modelCosts, "+")
		}
		for cost := range strings.SplitSeq(costs, "+") {
			if costs != "none" && !slices.Contains(modelCosts, cost) {
				return plugins.Preparation{}, fmt.Errorf("there is no cost %q; give all, none, or some of %s", cost, strings.Join(modelCosts, "+"))
			}
		}
		// It also sets HAMi's variables, since their number is part of what getenv costs.
		env := hamiEnv(request)
		env["GORUN_MODEL_COSTS"], env["GORUN_MODEL_REGION"] = costs, filepath.Join(request.ScratchDir, "region")
		path, err := native.HAMiModel.Path()
		return plugins.Preparation{
			Preload: []string{path}, Env: env,
			Warnings: []string{"hami-model is a model of the old HAMi's per-call costs: it is not HAMi, and it keeps no limit"},
		}, err
	},
}
