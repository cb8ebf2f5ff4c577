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

// modelCosts names the costs that the model's library knows, as GORUN_MODEL_COSTS spells them.
var modelCosts = []string{"getenv", "slots", "clock", "limiter", "devicecount"}

var allModelCosts = strings.Join(modelCosts, "+")

const modelWarning = "hami-model is a model of the old HAMi's per-call costs: it is not HAMi, and it keeps no limit"

// HAMiModel reproduces five per-call costs of the old HAMi. Each can be switched on alone.
var HAMiModel = plugins.Interposer{
	Name:    "hami-model",
	Summary: "A model of the old HAMi's five per-call costs. It is not HAMi, and keeps no limit.",
	Options: []plugins.Param{
		plugins.String("costs", "all", "all, none, or some of "+allModelCosts),
	},
	Model:   true,
	Library: libraryPath(native.HAMiModel),
	Prepare: prepareHAMiModel,
}

func prepareHAMiModel(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	costs, err := parseModelCosts(request.Options.String("costs"))
	if err != nil {
		return plugins.Preparation{}, err
	}

	path, err := native.HAMiModel.Path()
	if err != nil {
		return plugins.Preparation{}, err
	}

	// HAMi's variables are set too, since the cost of getenv depends on how many variables there are.
	env := hamiEnv(request)
	env["GORUN_MODEL_COSTS"] = costs
	env["GORUN_MODEL_REGION"] = filepath.Join(request.ScratchDir, "region")

	return plugins.Preparation{
		Preload:  []string{path},
		Env:      env,
		Warnings: []string{modelWarning},
	}, nil
}

// parseModelCosts checks the costs option, and returns the value for GORUN_MODEL_COSTS.
func parseModelCosts(option string) (string, error) {
	switch option {
	case "all":
		return allModelCosts, nil
	case "none":
		return option, nil
	}

	for cost := range strings.SplitSeq(option, "+") {
		if !slices.Contains(modelCosts, cost) {
			return "", fmt.Errorf("there is no cost %q; give all, none, or some of %s", cost, allModelCosts)
		}
	}

	return option, nil
}
