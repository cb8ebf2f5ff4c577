package native

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestACacheThatAnyoneCanWriteIsRefusedBehindALinkToo(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.Symlink(dir, link), claim(link), os.Chmod(dir, 0o777)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, link} {
		if claim(path) == nil {
			t.Errorf("%s was taken", path)
		}
	}
}
