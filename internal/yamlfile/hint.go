package yamlfile

import (
	"fmt"
	"slices"
	"strings"
)

// A Section is a kind of map in a file, with the fields that it allows.
type Section struct {
	Name   string
	Fields []string
}

// hint says what to write in place of an unknown field.
func (r *Reader) hint(s Section, name string) string {
	for _, other := range r.Sections {
		if slices.Contains(other.Fields, name) {
			return "it belongs in " + other.Name
		}
	}
	return Suggest(name, s.Fields)
}

// Suggest names the valid word nearest to a wrong one, and lists them all if none is close.
func Suggest(word string, valid []string) string {
	best, edits := Nearest(word, valid)
	if edits <= max(2, len(word)/3) {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return fmt.Sprintf("the nearest is %q, of %s", best, strings.Join(valid, ", "))
}

// Nearest returns the valid word that the fewest edits lead to.
func Nearest(word string, valid []string) (best string, edits int) {
	word = word[:min(len(word), 64)]
	best = slices.MinFunc(valid, func(a, b string) int { return Distance(word, a) - Distance(word, b) })
	return best, Distance(word, best)
}

// Distance counts the insertions, deletions, replacements and swaps that turn a into b.
func Distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
