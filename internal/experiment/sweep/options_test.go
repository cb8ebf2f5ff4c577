package sweep

import (
	"fmt"
	"strings"
	"testing"
)

func TestSecretsAreNotSaved(t *testing.T) {
	options := Options{
		"env.HF_TOKEN":              {Values: []string{"hunter2"}},
		"env.AWS_SECRET_ACCESS_KEY": {Values: []string{"hunter2"}},
		"env.DATABASE":              {Values: []string{"postgres://me:hunter2@db/x"}},
		"env.NCCL_ALGO":             {Values: []string{"Ring"}},
		"interposer":                {Values: []string{"preload:env.API_KEY=hunter2:lib=/x.so"}},
		"prepare":                   {Values: []string{"login --password 'a hunter2' && TOKEN=hunter2 fetch"}},
		"program": {
			Values: strings.Fields("train --api-key hunter2 --auth_token=hunter2 --max-tokens 512 --tokenizer=bpe"),
		},
	}

	saved := fmt.Sprint(options.Saved())
	if strings.Contains(saved, "hunter2") {
		t.Errorf("a secret was saved: %s", saved)
	}

	for _, harmless := range []string{"--max-tokens 512 --tokenizer=bpe", ":lib=/x.so", "Ring"} {
		if !strings.Contains(saved, harmless) {
			t.Errorf("%q was not saved: %s", harmless, saved)
		}
	}

	if _, err := restoreOptions(options.Saved(), "dir"); err == nil {
		t.Error("a sweep was restored without its secrets")
	}
}
