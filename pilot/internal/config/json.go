package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
)

// jsonReader builds nodes from JSON, which the YAML parser cannot do in full:
// it knows neither surrogate pairs nor values that simply follow one another.
type jsonReader struct {
	decoder *json.Decoder
	data    []byte
	// line is the line at offset.
	line, offset int
	values       int
}

func parseJSON(data []byte) ([]*node, *syntaxError) {
	r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	r.decoder.UseNumber()
	var documents []*node
	for end := len(bytes.TrimRight(data, " \t\r\n")); r.offset < end; {
		document, err := r.value(0)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func (r *jsonReader) token() (json.Token, *syntaxError) {
	token, err := r.decoder.Token()
	offset := max(r.offset, int(r.decoder.InputOffset()))
	r.line += bytes.Count(r.data[r.offset:offset], []byte("\n"))
	r.offset = offset
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, &syntaxError{r.line, "invalid JSON: the text ends in the middle of a value"}
	case err != nil:
		return nil, &syntaxError{r.line, "invalid JSON: " + err.Error()}
	}
	return token, nil
}

func (r *jsonReader) value(depth int) (*node, *syntaxError) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	r.values++
	if r.values > maxFileValues {
		return nil, tooManyValues(r.line, "file", maxFileValues)
	}
	n := &node{line: r.line}
	switch token := token.(type) {
	case string:
		n.typ, n.text = textNode, token
	case json.Number:
		n.typ, n.text = numberNode, token.String()
	case bool:
		n.typ, n.text = boolNode, strconv.FormatBool(token)
	case json.Delim:
		n.typ = listNode
		if token == '{' {
			n.typ = mapNode
		}
		return n, r.fill(n, depth+1)
	}
	return n, nil
}

// fill reads the content of a list or mapping, and its closing bracket.
func (r *jsonReader) fill(n *node, depth int) *syntaxError {
	if depth > maxNesting {
		return tooDeep(n.line)
	}
	for r.decoder.More() {
		first, err := r.value(depth)
		if err != nil {
			return err
		}
		if n.typ == listNode {
			n.items = append(n.items, first)
			continue
		}
		value, err := r.value(depth)
		if err != nil {
			return err
		}
		n.members = append(n.members, member{first.text, first.line, value})
	}
	_, err := r.token()
	return err
}
