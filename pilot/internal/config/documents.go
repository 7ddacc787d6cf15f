package config

import (
	"bytes"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// document is one parsed document of a file, or else a fault and the text that it hides.
type document struct {
	root  *node
	fault *syntaxError
	// text is nil if it is not all at hand.
	text []byte
	// whole means that the fault is the file's, so that the documents before it do not count.
	whole bool
}

// documentsOf yields a file's documents. A fault hides no more text than it must.
func documentsOf(path string, data []byte) iter.Seq[document] {
	return func(yield func(document) bool) {
		if len(data) > maxFileBytes {
			yield(document{fault: &syntaxError{cause: fmt.Sprintf("the file is larger than %d MiB", maxFileBytes>>20)}})
			return
		}
		text, fault := plainText(data)
		values := estimateValues(text)
		// The estimate also counts the punctuation in comments and quoted text.
		if values > maxFileValues*3/2 {
			fault = tooManyValues(0, "file", maxFileValues)
		}
		if fault != nil {
			yield(document{fault: fault, text: text})
			return
		}
		roots, fault := parseWhole(path, text, values)
		switch {
		case fault != nil:
			yield(document{fault: fault, text: text})
		case roots == nil:
			parsePieces(text, yield)
		}
		for i, root := range roots {
			roots[i] = nil
			if !yield(document{root: root}) {
				return
			}
		}
	}
}

// parseWhole returns neither documents nor a fault for YAML that has to be read piece by piece.
func parseWhole(path string, text []byte, values int) ([]*node, *syntaxError) {
	if checkCharacters(text) != nil {
		return nil, nil
	}
	namedJSON := strings.EqualFold(filepath.Ext(path), ".json")
	var jsonFault *syntaxError
	if start := bytes.TrimSpace(text); len(start) > 0 && (namedJSON || start[0] == '{' || start[0] == '[') {
		var roots []*node
		roots, jsonFault = parseJSON(text)
		if jsonFault == nil {
			return roots, nil
		}
	}
	// YAML's flow style starts as JSON does, and covers JSON with trailing commas.
	if values <= maxDocumentValues {
		if roots, fault := new(yamlReader).parse(piece{text: text}); fault == nil {
			return roots, nil
		}
	}
	if namedJSON {
		return nil, jsonFault
	}
	return nil, nil
}

// piece is a run of whole lines of a file.
type piece struct {
	text []byte
	// above counts the file's lines before it, and offset the bytes.
	above, offset int
}

func (p piece) cut(size int) (head, rest piece) {
	head = piece{p.text[:size], p.above, p.offset}
	return head, piece{p.text[size:], p.above + bytes.Count(head.text, []byte("\n")), p.offset + size}
}

// parsePieces parses each document alone, and a long list some items at a time, since the parser's tree is large.
func parsePieces(text []byte, yield func(document) bool) {
	var reader yamlReader
	faults := 0
	for rest := (piece{text: text}); len(rest.text) > 0; {
		var whole piece
		whole, rest = rest.cut(documentSize(rest.text))
		for _, p := range whole.batches() {
			roots, fault := reader.parseChecked(p)
			if fault != nil {
				if reader.values > maxFileValues {
					yield(document{fault: fault, text: text, whole: true})
					return
				}
				faults++
				if faults >= istio.MaxFindings {
					yield(document{fault: fault, text: text[p.offset:]})
					return
				}
				if !yield(document{fault: fault, text: p.text}) {
					return
				}
			}
			for _, root := range roots {
				if !yield(document{root: root}) {
					return
				}
			}
		}
	}
}

// documentSize finds the next line of three dashes, which starts a document wherever it stands.
func documentSize(text []byte) int {
	size, begun := 0, false
	for line := range bytes.Lines(text) {
		rest, dashes := bytes.CutPrefix(line, []byte("---"))
		if begun && dashes && (len(rest) == 0 || rest[0] <= ' ') {
			break
		}
		size += len(line)
		begun = begun || !isBlank(line) && line[0] != '%'
	}
	return size
}

func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

var listKind = regexp.MustCompile(`\nkind: +["']?\w*List\b`)

// batches splits a document that is too large, if it is a list in block style or a List as kubectl writes it.
func (p piece) batches() []piece {
	if estimateValues(p.text) <= maxDocumentValues {
		return []piece{p}
	}
	const key = "\nitems:\n"
	var head piece
	rest := p
	if at := bytes.Index(p.text, []byte(key)); at >= 0 && (listKind.Match(p.text) || bytes.HasPrefix(p.text, []byte("kind: List\n"))) {
		head, rest = p.cut(at + len(key))
	}
	batches, tail := rest.items()
	if len(batches) == 0 {
		return []piece{p}
	}
	if head.text != nil {
		tail = piece{bytes.Join([][]byte{head.text, []byte(" []\n"), tail.text}, nil), tail.above, tail.offset}
	}
	return append(batches, tail)
}

// items cuts the block list at the start of p into batches, and returns what follows it.
func (p piece) items() (batches []piece, tail piece) {
	const batchBytes = 64 << 10
	size, listIndent := 0, -1
	for line := range bytes.Lines(p.text) {
		content := bytes.TrimLeft(line, " ")
		indent, isItem := len(line)-len(content), bytes.HasPrefix(content, []byte("- ")) || string(content) == "-\n"
		if listIndent < 0 && isItem {
			listIndent = indent
		}
		within := isBlank(line) || listIndent >= 0 && indent > listIndent || listIndent < 0 && string(line) == "---\n"
		if !within && (!isItem || indent != listIndent) {
			break
		}
		if !within && size >= batchBytes {
			var batch piece
			batch, p = p.cut(size)
			batches, size = append(batches, batch), 0
		}
		size += len(line)
	}
	if listIndent < 0 {
		return nil, p
	}
	last, tail := p.cut(size)
	return append(batches, last), tail
}

// estimateValues counts keys and values by their punctuation, at a small part of the cost of parsing them.
func estimateValues(text []byte) int {
	count, keyed := 0, false
	for i, char := range text {
		spaced := i+1 == len(text) || text[i+1] <= ' '
		switch {
		case char == '[', char == '{', char == '-' && spaced:
			count++
		case char == ':' && (spaced || i > 0 && strings.IndexByte(`"']}`, text[i-1]) >= 0), char == '?' && spaced:
			count, keyed = count+2, true
		case char == ',' && keyed:
			keyed = false
		case char == ',': // It may end a key that has no colon, and so an empty value too.
			count += 2
		}
	}
	return count
}
