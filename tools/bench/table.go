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
	byteCount
)

// figure is one thing measured, once or more. Less is always better.
type figure struct {
	name    string
	unit    unit
	samples []float64
}

func (f *figure) median() float64 { return percentile(f.samples, 50) }

// String gives the median and, of several samples, the range.
func (f *figure) String() string {
	text := f.unit.format(f.median())
	if len(f.samples) > 1 {
		text += " (" + f.unit.format(slices.Min(f.samples)) + " to " + f.unit.format(slices.Max(f.samples)) + ")"
	}
	return text
}

func (u unit) format(value float64) string {
	switch {
	case u == mebibytes:
		return rounded(value) + " MiB"
	case u == byteCount:
		return fmt.Sprintf("%.0f bytes", value)
	case value >= 1:
		return rounded(value) + " s"
	case value >= 1e-3:
		return rounded(value*1e3) + " ms"
	default:
		return rounded(value*1e6) + " µs"
	}
}

// rounded keeps two digits, and all that come before the point.
func rounded(value float64) string {
	return strconv.FormatFloat(value, 'f', max(0, 1-int(math.Floor(math.Log10(max(value, 1e-3))))), 64)
}

// column holds one subject's figures.
type column struct {
	subject string
	figures []*figure
	// complete means that every scenario ran and every client ended with the right endpoints.
	complete bool
}

func (c *column) add(name string, u unit, value float64) {
	f := c.find(name)
	if f == nil {
		f = &figure{name: name, unit: u}
		c.figures = append(c.figures, f)
	}
	f.samples = append(f.samples, value)
}

func (c *column) addTime(name string, d time.Duration) { c.add(name, seconds, d.Seconds()) }

func (c *column) find(name string) *figure {
	if i := slices.IndexFunc(c.figures, func(f *figure) bool { return f.name == name }); i >= 0 {
		return c.figures[i]
	}
	return nil
}

type table struct {
	title   string
	columns []*column
	// compare adds how many times the first column is better than the best of the others.
	compare bool
}

// column returns a subject's column, which it adds if need be.
func (t *table) column(subject string) *column {
	if i := slices.IndexFunc(t.columns, func(c *column) bool { return c.subject == subject }); i >= 0 {
		return t.columns[i]
	}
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
			if f := c.find(own.name); f != nil {
				cells, best = append(cells, f.String()), min(best, f.median())
			} else {
				cells = append(cells, "did not finish")
			}
		}
		if compare && !math.IsInf(best, 1) {
			cells = append(cells, rounded(best/own.median())+"x")
		}
		row(cells)
	}
	row(checked)
}
