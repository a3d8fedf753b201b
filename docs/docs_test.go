// Package docs holds the manual to the code.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/testkit/e2e"
	"github.com/tidegate/tidegate/policy"
)

// files returns the text of the repository's files that have an extension, by path.
func files(t *testing.T, extension string) map[string]string {
	texts := map[string]string{}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension {
			return err
		}
		data, err := os.ReadFile(path)
		texts[path] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

// eachBlock visits the manual's code blocks in one language, and requires that there are some.
func eachBlock(t *testing.T, language string, visit func(page, code string)) {
	fence, found := regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```"), false
	for page, text := range files(t, ".md") {
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			visit(page, block[1])
			found = true
		}
	}
	if !found {
		t.Errorf("no %s blocks", language)
	}
}

var comment = regexp.MustCompile(`(?m)(^|\s)// .*`)

func bare(code string) string {
	return strings.Join(strings.Fields(comment.ReplaceAllString(code, "")), " ")
}

func TestGoSnippetsAreCompiled(t *testing.T) {
	var sources strings.Builder
	for _, text := range files(t, ".go") {
		sources.WriteString(bare(text) + "\n")
	}
	eachBlock(t, "go", func(page, code string) {
		for paragraph := range strings.SplitSeq(code, "\n\n") {
			if !strings.Contains(sources.String(), bare(paragraph)) {
				t.Errorf("%s shows code that is in no Go file:\n%s", page, paragraph)
			}
		}
	})
}

func TestRulesFilesAreValid(t *testing.T) {
	hasRules := regexp.MustCompile(`(?m)^rules:`)
	eachBlock(t, "yaml", func(page, code string) {
		if !hasRules.MatchString(code) {
			return
		}
		file, err := rules.Parse(page, []byte(code))
		if err == nil && file.NamedPaths() == nil { // the files that a page names are the reader's own
			_, err = policy.Parse(page, []byte(code))
		}
		if err != nil {
			t.Errorf("%v in:\n%s", err, code)
		}
	})
}

func TestCommandsAndFlagsExist(t *testing.T) {
	command, flag := regexp.MustCompile(`(?m)(?:^|cmd/|\$ |\| )tidegate((?: [a-z]+)+)([^|\n]*)`), regexp.MustCompile(` --[a-z-]+`)
	helps := map[string]e2e.Result{}
	eachBlock(t, "(?:sh|console)", func(page, code string) {
		for _, use := range command.FindAllStringSubmatch(strings.ReplaceAll(code, "\\\n", " "), -1) {
			if _, ok := helps[use[1]]; !ok {
				helps[use[1]] = e2e.Run(t, append(strings.Fields(use[1]), "--help")...)
			}
			help := helps[use[1]]
			if help.ExitCode != 0 {
				t.Errorf("%s: %s: %s", page, use[0], help.Stderr)
			}
			for _, name := range flag.FindAllString(use[2], -1) {
				if !strings.Contains(help.Stdout, name+" ") {
					t.Errorf("%s: tidegate%s has no%s", page, use[1], name)
				}
			}
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation, code := regexp.MustCompile(`[^\pL\pN _-]`), regexp.MustCompile("(?s)```.*?```")
	pages := files(t, ".md")
	for page, text := range pages {
		for _, l := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := page
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(page), l[1])
			}
			_, err := os.Stat(target)
			found := err == nil && l[2] == ""
			for _, h := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || l[2] == "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
			}
			if !found {
				t.Errorf("%s: nothing at %s%s", page, l[1], l[2])
			}
		}
	}
}
