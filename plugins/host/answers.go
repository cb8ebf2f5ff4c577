package host

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// A plugin's answers are checked here, once, so that the rest of gorun can rely on them.

func checkDescription(kind Kind, description *pluginpb.Description) error {
	if kind == Workload && len(description.GetCases()) == 0 {
		return errors.New("it describes no case")
	}
	description.Summary, description.Library = oneLine(description.GetSummary()), oneLine(description.GetLibrary())
	for _, p := range description.GetParams() {
		p.Help = oneLine(p.GetHelp())
	}
	return errors.Join(checkCases(description.GetCases()), checkParams(description.GetParams()))
}

// oneLine keeps text from breaking a table or steering the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func checkCases(names []string) error {
	for i, name := range names {
		if strings.TrimSpace(name) == "" || name != oneLine(name) || slices.Contains(names[:i], name) {
			return fmt.Errorf("its case name %.100q is empty, repeated or holds a control character", name)
		}
	}
	return nil
}

func checkPlan(plan *pluginpb.WorkloadPlan) error {
	if plan.GetDeviceBytes() < 0 || plan.GetSteps() < 0 {
		return fmt.Errorf("its plan has %d device bytes and %d steps, and neither may be negative", plan.GetDeviceBytes(), plan.GetSteps())
	}
	return checkCases(plan.GetCases())
}

func checkPreparation(preparation *pluginpb.Preparation) error {
	for key, value := range preparation.GetEnv() {
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.Contains(value, "\x00") {
			return fmt.Errorf("it sets %.100q to %.100q, which no environment can hold", key, value)
		}
	}
	if _, matchesAll := preparation.GetSymptoms()[""]; matchesAll {
		return errors.New("one of its symptoms has no text to look for")
	}
	return nil
}
