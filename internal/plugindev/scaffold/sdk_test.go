package scaffold

import "testing"

func TestAnInstalledGorunAsksForItsOwnRevision(t *testing.T) {
	tests := []struct{ version, revision string }{
		{"v1.2.0", "v1.2.0"},
		{"v1.2.0-rc.1-dirty", "v1.2.0-rc.1"},
		{"v1.2.0-3-g213d1f7", "213d1f7"},
		{"213d1f7-dirty", "213d1f7"},
		{"v0.0.0-20261225093000-213d1f7abcde+dirty", "v0.0.0-20261225093000-213d1f7abcde"},
		{"devel", ""},
		{`1.2 (vendor's "build")`, ""},
	}

	for _, test := range tests {
		got := Matching("/usr/bin/gorun", test.version)
		if got != (SDK{Revision: test.revision}) {
			t.Errorf("%s: got %+v, want revision %q", test.version, got, test.revision)
		}
	}
}
