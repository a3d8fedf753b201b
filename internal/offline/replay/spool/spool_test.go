package spool

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func setTempDir(t *testing.T, dir string) {
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
}

func TestListsComeBackAsWrittenAndLeaveNoFile(t *testing.T) {
	dir := t.TempDir()
	setTempDir(t, dir)
	var f File
	lists := []*List{f.NewList(), f.NewShortList()}
	record := func(list, i int) (int64, string) {
		return []int64{0, -1, 128, math.MaxInt64, math.MinInt64}[i%5], strings.Repeat("ab"[list:list+1], i*i%(3*chunkSize))
	}
	for i := range 500 {
		for l, list := range lists {
			n, text := record(l, i)
			list.Int(n)
			list.Word(n)
			list.Bytes([]byte(text))
			list.String(text)
			list.End()
		}
	}
	lists[0].Seal()
	var c Cursor
	for l, list := range lists {
		i := 0
		for c.Open(list); c.More(); i++ {
			if n, text := record(l, i); c.Int() != n || c.Word() != n || string(c.Bytes()) != text || c.String() != text {
				t.Fatalf("list %d, record %d differs", l, i)
			}
		}
		if i != 500 {
			t.Errorf("list %d has %d records", l, i)
		}
	}
	f.Close()
	if left, _ := os.ReadDir(dir); f.Err() != nil || len(left) > 0 {
		t.Errorf("error %v, left behind %v", f.Err(), left)
	}
}

func TestOnlyLongListsNeedTheDisk(t *testing.T) {
	setTempDir(t, filepath.Join(t.TempDir(), "missing"))
	var f File
	defer f.Close()
	list := f.NewList()
	list.Int(1)
	if list.End(); f.Err() != nil {
		t.Fatal(f.Err())
	}
	list.Bytes(make([]byte, chunkSize))
	if list.End(); f.Err() == nil || !strings.Contains(f.Err().Error(), "TMPDIR") {
		t.Errorf("got %v, want advice on TMPDIR", f.Err())
	}
}
