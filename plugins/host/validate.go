package host

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// checkDescription validates a response to Describe, and makes its text safe to print.
func checkDescription(kind Kind, description *pluginpb.Description) error {
	if kind == Workload && len(description.GetCases()) == 0 {
		return errors.New("it describes no case")
	}

	description.Summary = oneLine(description.GetSummary())
	description.Library = oneLine(description.GetLibrary())

	for i, feature := range description.GetGpuFeatures() {
		description.GpuFeatures[i] = oneLine(feature)
	}

	for _, param := range description.GetParams() {
		param.Help = oneLine(param.GetHelp())
	}

	return errors.Join(checkCaseNames(description.GetCases()), checkParams(description.GetParams()))
}

// oneLine replaces control characters with spaces, so that text cannot break a table or control the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func checkCaseNames(names []string) error {
	for i, name := range names {
		isEmpty := strings.TrimSpace(name) == ""
		isRepeated := slices.Contains(names[:i], name)
		hasControl := name != oneLine(name)

		if isEmpty || isRepeated || hasControl {
			return fmt.Errorf("its case name %.100q is empty, repeated or holds a control character", name)
		}
	}

	return nil
}

// checkPlan validates a response to Plan.
func checkPlan(plan *pluginpb.WorkloadPlan) error {
	if plan.GetDeviceBytes() < 0 || plan.GetSteps() < 0 {
		return fmt.Errorf("its plan has %d device bytes and %d steps, and neither may be negative",
			plan.GetDeviceBytes(), plan.GetSteps())
	}

	return checkCaseNames(plan.GetCases())
}

// checkPreparation validates a response to Prepare.
func checkPreparation(preparation *pluginpb.Preparation) error {
	for key, value := range preparation.GetEnv() {
		badKey := key == "" || strings.ContainsAny(key, "=\x00")
		badValue := strings.Contains(value, "\x00")

		if badKey || badValue {
			return fmt.Errorf("it sets %.100q to %.100q, which no environment can hold", key, value)
		}
	}

	// The empty text would match every line of a rank's output.
	if _, hasEmpty := preparation.GetSymptoms()[""]; hasEmpty {
		return errors.New("one of its symptoms has no text to look for")
	}

	return nil
}
