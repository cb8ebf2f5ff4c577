package scaffold

import "testing"

func TestAnInstalledGorunAsksForItsOwnRevision(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.0":                   "v1.2.0",
		"v1.2.0-rc.1-dirty":        "v1.2.0-rc.1",
		"v1.2.0-3-g213d1f7":        "213d1f7",
		"213d1f7-dirty":            "213d1f7",
		"devel":                    "",
		"1.2 (vendor's \"build\")": "",
		"v0.0.0-20261225093000-213d1f7abcde+dirty": "v0.0.0-20261225093000-213d1f7abcde",
	} {
		if got := Matching("/usr/bin/gorun", version); got != (SDK{Revision: want}) {
			t.Errorf("%s: got %+v, want %q", version, got, want)
		}
	}
}
