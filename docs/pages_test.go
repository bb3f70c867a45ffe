package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	et "ebb/engine/enginetest"
)

// A page is a Markdown file, by its path from this folder.
type page string

const readme page = "../README.md"

func pages() (all []page) {
	for _, path := range slices.Concat(et.Must(filepath.Glob("../*.md")), et.Must(filepath.Glob("*.md"))) {
		all = append(all, page(path))
	}
	return all
}

var fenced = regexp.MustCompile("(?ms)^( *)```(\\S*)\n(.*?)^ *```$")

func (p page) text() string { return string(et.Must(os.ReadFile(string(p)))) }

// prose is the page without its code blocks.
func (p page) prose() string { return fenced.ReplaceAllString(p.text(), "") }

// blocks returns the code blocks in a language, without the indentation of a list around them.
func (p page) blocks(language string) (blocks []string) {
	for _, m := range fenced.FindAllStringSubmatch(p.text(), -1) {
		if m[2] == language {
			blocks = append(blocks, strings.ReplaceAll("\n"+m[3], "\n"+m[1], "\n")[1:])
		}
	}
	return blocks
}

// block returns the first code block in a language that has some text.
func (p page) block(t *testing.T, language, with string) string {
	t.Helper()
	for _, block := range p.blocks(language) {
		if strings.Contains(block, with) {
			return block
		}
	}
	t.Fatalf("%s has no %s example with %q", p, language, with)
	return ""
}

// anchors are the ids that GitHub gives the headings.
func (p page) anchors() (ids []string) {
	for _, heading := range captures(`(?m)^#+ (.*)$`, p.prose()) {
		id := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), "")
		ids = append(ids, strings.ReplaceAll(id, " ", "-"))
	}
	return ids
}

// captures returns the first group of each match.
func captures(pattern, text string) (groups []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, m[1])
	}
	return groups
}

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	for _, p := range pages() {
		for _, link := range captures(`\]\(([^):]+)\)`, p.prose()) {
			file, anchor, _ := strings.Cut(link, "#")
			target := p
			if file != "" {
				target = page(filepath.Join(filepath.Dir(string(p)), file))
			}
			if _, err := os.Stat(string(target)); err != nil {
				t.Errorf("%s: %v", p, err)
			} else if anchor != "" && !slices.Contains(target.anchors(), anchor) {
				t.Errorf("%s: no heading for %s", p, link)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	t.Parallel()
	for _, name := range et.Must(filepath.Glob("*.md")) {
		if !strings.Contains(readme.text(), "(docs/"+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
	}
}

func TestCitedTestsExist(t *testing.T) {
	t.Parallel()
	var declared []string
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, "_test.go") {
			declared = append(declared, captures(`\nfunc (\w+)\(`, string(et.Must(os.ReadFile(path))))...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range pages() {
		for _, name := range captures(`\b((?:Test|Fuzz|Benchmark)[A-Z]\w*)`, p.text()) {
			if !slices.Contains(declared, name) {
				t.Errorf("%s cites %s, and there is no such test", p, name)
			}
		}
	}
}
