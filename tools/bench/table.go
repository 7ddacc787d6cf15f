package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

type unit uint8

const (
	seconds unit = iota
	mebibytes
)

// figure is one measurement. Less is always better.
type figure struct {
	name  string
	unit  unit
	value float64
}

func (f figure) String() string {
	switch {
	case f.unit == mebibytes:
		return rounded(f.value) + " MiB"
	case f.value >= 1:
		return rounded(f.value) + " s"
	case f.value >= 1e-3:
		return rounded(f.value*1e3) + " ms"
	default:
		return rounded(f.value*1e6) + " µs"
	}
}

// rounded keeps two digits, and all that come before the point.
func rounded(value float64) string {
	return strconv.FormatFloat(value, 'f', max(0, 1-int(math.Floor(math.Log10(max(value, 1e-3))))), 64)
}

// column holds one trial's figures.
type column struct {
	subject string
	figures []figure
	// complete means that every scenario ran and every client ended with the right endpoints.
	complete bool
}

func (c *column) add(name string, u unit, value float64) {
	c.figures = append(c.figures, figure{name, u, value})
}
func (c *column) addTime(name string, d time.Duration) { c.add(name, seconds, d.Seconds()) }

func (c *column) find(name string) (figure, bool) {
	if i := slices.IndexFunc(c.figures, func(f figure) bool { return f.name == name }); i >= 0 {
		return c.figures[i], true
	}
	return figure{}, false
}

type table struct {
	title   string
	columns []*column
	// compare adds how many times the first column is better than the best of the others.
	compare bool
}

func (t *table) column(subject string) *column {
	c := &column{subject: subject}
	t.columns = append(t.columns, c)
	return c
}

// print writes the table in Markdown.
func (t *table) print(out io.Writer) {
	if len(t.columns) == 0 {
		return
	}
	row := func(cells []string) { fmt.Fprintln(out, "| "+strings.Join(cells, " | ")+" |") }
	compare := t.compare && len(t.columns) > 1
	header, checked := []string{"Figure"}, []string{"every client ended right"}
	for _, c := range t.columns {
		header, checked = append(header, c.subject), append(checked, map[bool]string{true: "yes", false: "NO"}[c.complete])
	}
	if compare {
		header, checked = append(header, "better by"), append(checked, "")
	}
	fmt.Fprintf(out, "\n### %s\n\n", t.title)
	row(header)
	row(append([]string{"---"}, slices.Repeat([]string{"--:"}, len(header)-1)...))
	for _, own := range t.columns[0].figures {
		cells, best := []string{own.name, own.String()}, math.Inf(1)
		for _, c := range t.columns[1:] {
			if f, ok := c.find(own.name); ok {
				cells, best = append(cells, f.String()), min(best, f.value)
			} else {
				cells = append(cells, "did not finish")
			}
		}
		if compare && !math.IsInf(best, 1) {
			cells = append(cells, rounded(best/own.value)+"x")
		}
		row(cells)
	}
	row(checked)
}
