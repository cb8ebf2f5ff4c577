package suggest

import "testing"

func TestHint(t *testing.T) {
	known := []string{"allreduce", "combined"}

	for typed, want := range map[string]string{
		"Combnied": `did you mean "combined"?`,
		"xyz":      "choose from allreduce, combined",
	} {
		if got := Hint(typed, known); got != want {
			t.Errorf("Hint(%q) = %q, want %q", typed, got, want)
		}
	}
}
