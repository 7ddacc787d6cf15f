// Package report holds what the server tells its command line and its status
// page, and prints it. Whatever it prints may come from a client or a user, so
// it escapes all that a terminal would act on.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
)

// Printable escapes, as JSON does, what a terminal would act on or hide.
func Printable(text string) string {
	var out strings.Builder
	for _, char := range text {
		if strconv.IsPrint(char) {
			out.WriteRune(char)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// WriteJSON writes indented JSON that is safe for a terminal.
func WriteJSON[T any](w io.Writer, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var text strings.Builder
	for line := range strings.SplitSeq(string(data), "\n") {
		text.WriteString(Printable(line) + "\n")
	}
	_, err = io.WriteString(w, text.String())
	return err
}

// Counted writes a number with its noun.
func Counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}

// printer writes lines whose cells align with those of their neighbours.
type printer struct {
	*tabwriter.Writer
}

func newPrinter(w io.Writer) printer { return printer{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// line leaves errors to Flush.
func (p printer) line(cells ...string) {
	for i := range cells {
		cells[i] = Printable(cells[i])
	}
	fmt.Fprintln(p, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// field writes a line with a heading, unless its text is empty.
func (p printer) field(heading, text string) {
	if text != "" {
		p.line(heading, text)
	}
}
