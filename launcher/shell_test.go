package launcher

import "testing"

func TestOnlyWordsThatAShellWouldChangeAreQuoted(t *testing.T) {
	got := Quote("a=b,c/d-1", "", "a b", "a$b", "it's", "é", "a\n")
	want := `a=b,c/d-1 '' 'a b' 'a$b' 'it'\''s' 'é' 'a` + "\n'"

	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
