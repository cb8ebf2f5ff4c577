package secret

import "testing"

func TestRedact(t *testing.T) {
	tests := []struct{ name, value, want string }{
		{"HF_TOKEN", "abc", "<redacted>"},
		{"TOKENIZERS_PARALLELISM", "false", "false"},
		{"", "hami:env.API_KEY=abc:as=x", "hami:env.API_KEY=<redacted>:as=x"},
		{"", "train.py --password 'a b' --lr 1", "train.py --password <redacted> --lr 1"},
		{"URL", "https://me:abc@host/path", "https://me:<redacted>@host/path"},
	}
	for _, test := range tests {
		if got := Redact(test.name, test.value); got != test.want {
			t.Errorf("Redact(%q, %q) = %q, want %q", test.name, test.value, got, test.want)
		}
	}
}
