package results

import (
	"strings"
	"testing"
)

func TestDecodeNamesANullThatWouldReadAsZero(t *testing.T) {
	tests := []struct {
		text   string
		target any
		path   string
	}{
		{`null`, &Result{}, "."},
		{`{"cases": [{"ms_per_step": {"median": null}}]}`, &Result{}, ".cases[0].ms_per_step.median"},
		{`{"cases": [{"metrics": {"busbw": {"mean": null}}}]}`, &Result{}, ".cases[0].metrics.busbw.mean"},
		{`{"values": {"a": [1, null]}}`, &Trial{}, ".values.a[1]"},
		{`{"round": null}`, &Trial{}, ".round"},
		{`{"pairings": [{"p99": null}]}`, &Isolation{}, ".pairings[0].p99"},
		{`{"pairings": [{"p99": {"failed": null}}]}`, &Isolation{}, ".pairings[0].p99.failed"},
		{`{"findings": [{"ci": [1, null]}]}`, &Hunt{}, ".findings[0].ci[1]"},
		{`{"device": {"kind": null}}`, &Hunt{}, ".device.kind"},
	}
	for _, test := range tests {
		err := Decode([]byte(test.text), test.target)
		if err == nil || !strings.HasPrefix(err.Error(), test.path+" is null") {
			t.Errorf("%s: got %v, want an error about %s", test.text, err, test.path)
		}
	}
}

func TestDecodeAcceptsNullForWhatMayBeAbsent(t *testing.T) {
	const text = `{"warnings": null, "params": {"a": null, "b": [null]}, "newer_field": null,
		"cases": [{"name": "null", "ms_per_step": null, "counters": null}]}`

	var result Result
	if err := Decode([]byte(text), &result); err != nil {
		t.Fatal(err)
	}
	if result.Cases[0].Name != "null" || result.Cases[0].MSPerStep != nil {
		t.Errorf("got %+v", result)
	}
}
