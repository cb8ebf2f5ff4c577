package records

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

var (
	fencedBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	link          = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
	pathOfASource = regexp.MustCompile("`((?:internal|native|plugins|launcher|rendezvous|workloads|tests)/[\\w./]+)`")
)

// pagesInDocs lists the Markdown files under docs.
func pagesInDocs(t *testing.T) []string {
	t.Helper()

	var pages []string

	err := fs.WalkDir(os.DirFS(kit.Path("")), "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}

		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	return pages
}

// matchesInProse returns the pattern's group for each match outside the page's fenced blocks.
func matchesInProse(t *testing.T, page string, pattern *regexp.Regexp) []string {
	t.Helper()

	prose := fencedBlock.ReplaceAllString(read(t, page), "")

	var groups []string
	for _, match := range pattern.FindAllStringSubmatch(prose, -1) {
		groups = append(groups, match[1])
	}

	return groups
}

// anchorOf returns the anchor that GitHub gives a heading.
func anchorOf(title string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range append(pagesInDocs(t), "README.md", "CONTRIBUTING.md", "native/interposer/README.md") {
		for _, target := range matchesInProse(t, page, link) {
			if !strings.Contains(target, "://") {
				checkLink(t, page, target)
			}
		}
	}
}

func checkLink(t *testing.T, page, target string) {
	t.Helper()

	relative, anchor, _ := strings.Cut(target, "#")

	file := page
	if relative != "" {
		file = path.Join(path.Dir(page), relative)
	}

	if _, err := os.Stat(kit.Path(file)); err != nil {
		t.Errorf("%s links to %s, which does not exist", page, target)

		return
	}

	hasAnchor := func(title string) bool { return anchorOf(title) == anchor }
	if anchor != "" && !slices.ContainsFunc(matchesInProse(t, file, heading), hasAnchor) {
		t.Errorf("%s links to %s, and %s has no such heading", page, target, file)
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	listed := matchesInProse(t, "README.md", link)

	for _, page := range pagesInDocs(t) {
		if !slices.Contains(listed, page) {
			t.Errorf("add %s to a table in README.md", page)
		}
	}
}

func TestTheMapsOfTheSourceNameWhatExists(t *testing.T) {
	for _, page := range []string{"CONTRIBUTING.md", "docs/architecture.md"} {
		for _, source := range matchesInProse(t, page, pathOfASource) {
			if _, err := os.Stat(kit.Path(source)); err != nil {
				t.Errorf("%s names %s, which does not exist", page, source)
			}
		}
	}
}
