package atomicfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
)

func TestWriteFollowsALinkAndLeavesNoOtherFile(t *testing.T) {
	dir := t.TempDir()
	target := filepath.Join(dir, "target")
	link := filepath.Join(dir, "link")
	if err := Write(target, []byte("old")); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}

	if err := Check(link); err != nil {
		t.Fatal(err)
	}
	if err := Write(link, []byte("new")); err != nil {
		t.Fatal(err)
	}

	if content, _ := os.ReadFile(target); string(content) != "new" {
		t.Errorf("the link's target holds %q", content)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the directory holds %v", entries)
	}
}

func TestErrorsNameTheUsersPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "result.json")
	err := Write(path, nil)
	if err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": no such file") {
		t.Errorf("got %v", err)
	}
}

func TestIsTemporary(t *testing.T) {
	dir := t.TempDir()
	pending, err := renameio.NewPendingFile(filepath.Join(dir, "sweep.json"), renameio.WithTempDir(dir))
	if err != nil {
		t.Fatal(err)
	}
	defer pending.Close()

	for name, want := range map[string]bool{
		filepath.Base(pending.Name()): true,
		".partial-ABCDEF":             true,
		".bashrc":                     false,
		"run1234567890":               false,
	} {
		if got := IsTemporary(name); got != want {
			t.Errorf("IsTemporary(%q) = %v", name, got)
		}
	}
}
