package native

import (
	"os"
	"path/filepath"
	"testing"
)

func TestACacheThatAnyoneCanWriteIsRefusedBehindALinkToo(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(dir, link); err != nil {
		t.Fatal(err)
	}
	if err := makePrivateDir(link); err != nil {
		t.Fatalf("a link to a private directory was refused: %v", err)
	}

	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, link} {
		if makePrivateDir(path) == nil {
			t.Errorf("%s was accepted", path)
		}
	}
}
