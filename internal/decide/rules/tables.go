package rules

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/date"
	"github.com/tidegate/tidegate/internal/decide/table"
	"github.com/tidegate/tidegate/internal/decide/yamlfile"
)

// Table is an entry of the tables section.
type Table struct {
	Path string
	By   attr.Name
	// Rows is nil until [File.ReadNamed].
	Rows *table.Table

	line int
	spec table.Spec
}

var (
	tableSection = yamlfile.Section{Name: "a table", Fields: []string{"file", "by", "hashed", "dates"}}
	tableName    = regexp.MustCompile(`^[\pL\pN_-]+$`) // with a count, compiling it would slow every start by milliseconds
	reserved     = []string{"header", "query", "cookie", "attr", "jwt", "body", "param"}
	dateOrders   = map[string]date.Order{"day-first": date.DayFirst, "month-first": date.MonthFirst}
)

func (r *reader) tables(n *yaml.Node) map[string]*Table {
	tables := map[string]*Table{}
	for _, p := range r.Pairs(n, "tables") {
		faults := r.Faults()
		name, f := p.Name.Value, r.Fields(p.Value, tableSection)
		t := &Table{Path: yamlfile.Get(f, "file", r.path, ""), By: yamlfile.Get(f, "by", r.attribute, attr.Name{}), line: p.Name.Line}
		t.spec.PlainKeys = !yamlfile.Get(f, "hashed", r.Bool, true)
		t.spec.Order = yamlfile.Get(f, "dates", yamlfile.OneOf(r.Reader, "order of dates", dateOrders), date.Unknown)
		switch {
		case r.Faults() > faults:
		case !tableName.MatchString(name) || utf8.RuneCountInString(name) > 64 || slices.Contains(reserved, strings.ToLower(name)):
			r.Fail(p.Name, "%.64q cannot name a table; use letters, digits, _ and -, and none of %s", name, strings.Join(reserved, ", "))
		case f["file"] == nil || f["by"] == nil:
			r.Fail(p.Name, "table %s needs a file and the attribute to look up, as in {file: %[1]s.csv, by: header.X-Api-Key}", name)
		default:
			tables[name] = t
		}
	}
	return tables
}

// path reads the name of a file, which is relative to the rules file.
func (r *reader) path(n *yaml.Node) string {
	path := r.Text(n)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(r.File), path)
}

// Column returns the table and the column that an attribute such as customers.plan names, or nil.
func (d *Definitions) Column(name attr.Name) (t *Table, column string) {
	prefix, column, dotted := strings.Cut(name.Field, ".")
	if t = d.Tables[prefix]; t == nil || name.Kind != attr.Custom || !dotted {
		return nil, ""
	}
	return t, table.ColumnName(column)
}

// NamedPaths returns the other files that the rules file names.
func (f *File) NamedPaths() (paths []string) {
	for _, t := range f.Tables {
		paths = append(paths, t.Path)
	}
	if f.Webhook != nil && f.Webhook.SecretFile != "" {
		paths = append(paths, f.Webhook.SecretFile)
	}
	if k := f.ProviderKey(); k != nil && k.path != "" {
		paths = append(paths, k.path)
	}
	if f.JWT != nil && f.JWT.KeyPath != "" {
		paths = append(paths, f.JWT.KeyPath)
	}
	for _, r := range f.Rules {
		if r.WaitingRoom != nil && r.WaitingRoom.PagePath != "" {
			paths = append(paths, r.WaitingRoom.PagePath)
		}
	}
	slices.Sort(paths)
	return paths
}

// ReadNamed reads those files. Errors call the rules file name.
func (f *File) ReadNamed(name string) error {
	err := f.JWT.readKeys(name)
	for _, tableName := range slices.Sorted(maps.Keys(f.Tables)) {
		if line, fault := f.readTable(f.Tables[tableName]); fault != nil {
			err = errors.Join(err, &Error{File: name, Line: line, Cause: fmt.Sprintf("table %s: %v", tableName, fault)})
		}
	}
	if k := f.ProviderKey(); k != nil {
		k.read()
	}
	for _, r := range f.Rules {
		if fault := r.WaitingRoom.readPage(); fault != nil {
			err = errors.Join(err, &Error{File: name, Line: r.Line, Cause: fmt.Sprintf("the waiting room's page: %v", fault)})
		}
	}
	f.markSecrets()
	return err
}

// readTable reads the columns that the file names. With an error, it returns the line to blame.
func (d *Definitions) readTable(t *Table) (line int, err error) {
	lines, spec := map[string]int{}, t.spec
	for name, line := range d.Reads {
		if of, column := d.Column(name); of == t {
			lines[column] = line
		}
	}
	spec.Columns = slices.Sorted(maps.Keys(lines))
	for _, name := range d.spelledAs(d.dates...) {
		if of, column := d.Column(name); of == t {
			spec.Dates = append(spec.Dates, column)
		}
	}
	t.Rows, err = table.ReadFile(t.Path, spec)
	if missing, ok := errors.AsType[*table.ColumnError](err); ok {
		return lines[missing.Column], err
	}
	return t.line, err
}

// markSecrets keeps the patterns of derived credentials out of descriptions. It has to wait for the
// tables, which say which of their columns is the key.
func (f *File) markSecrets() {
	if f.Tables == nil && f.Attributes == nil {
		return
	}
	for _, rule := range f.Rules {
		for _, conditions := range slices.Concat(rule.Match, rule.Except) {
			for i, c := range conditions {
				conditions[i].Secret = f.Secret(c.Attr)
			}
		}
	}
}
