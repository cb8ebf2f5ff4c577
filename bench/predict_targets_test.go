package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/analyze/predict"
)

func TestPredictionsAreJudged(t *testing.T) {
	var shown strings.Builder

	show := func(name, format string, args ...any) { fmt.Fprintf(&shown, name+": "+format+"\n", args...) }
	expect := func(want string) {
		t.Helper()

		if !strings.Contains(shown.String(), want) {
			t.Errorf("no %q in\n%s", want, &shown)
		}
	}

	// Errors of opposite signs must not cancel.
	base := predictedRow{8, 100, 200, 200}
	rows := predictedRows{
		mpt1B.name:    {base, {16, 50, 104, 110}, {32, 50, 96, 110}},
		mpt7B.name:    {base, {16, 50, 108, 110}},
		playbook.name: {base, {16, 50, 100, 110}},
		titan.name:    {base},
	}
	rows.judgeRatios(show)
	expect("mb12, mean error of its ratios: 4.0%, or 10.0% if communication were free (target: half of that, met)")
	expect("8.0%, or 10.0% if communication were free (target: half of that, MISSED)")
	expect("4.0% over 3 series (target: within 5%, over 4 or more, MISSED)")

	rows[mpt1BSmall.name] = []predictedRow{base, {16, 50, 100, 100}}
	rows.judgeRatios(show)
	expect("3.0% over 4 series (target: within 5%, over 4 or more, met)")

	result := predict.Result{PeakReservedBytes: 63 * gibibyte, Device: predict.Device{Name: "NVIDIA H100"}}
	trainingRow{trainingSeries: titan}.judgeAlone(show, base, result)
	expect("published 67.0 GiB; error -6.0% (target: within 5%, MISSED)")

	trainingRow{trainingSeries: fms}.judgeAlone(show, predictedRow{96, 9600, 10080, 0}, result)
	expect("error +5.0% (target: within 10%, met)")
}
