package cuda

import "testing"

func TestAUUIDIsSpelledAsNVMLSpellsIt(t *testing.T) {
	id := []byte{0x90, 0x44, 0x3a, 0xf0, 0x2f, 0xe6, 0x57, 0xfb, 0x86, 0xfe, 0x54, 0x18, 0x6d, 0x5a, 0x65, 0x01}

	for name, want := range map[string]string{
		"NVIDIA H100 80GB HBM3":            "GPU-90443af0-2fe6-57fb-86fe-54186d5a6501",
		"gorun CPU driver":                 "GPU-90443af0-2fe6-57fb-86fe-54186d5a6501",
		"NVIDIA A100-SXM4-40GB MIG 1g.5gb": "MIG-90443af0-2fe6-57fb-86fe-54186d5a6501",
		"NVIDIA H200 MIG 1c.3g.71gb":       "MIG-90443af0-2fe6-57fb-86fe-54186d5a6501",
	} {
		if got := (Device{Name: name}).spellUUID(id); got != want {
			t.Errorf("%s has the UUID %s, want %s", name, got, want)
		}
	}
}
