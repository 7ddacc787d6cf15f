package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseChecked first makes sure that the piece is text, and small enough to parse.
func (r *yamlReader) parseChecked(p piece) ([]*node, *syntaxError) {
	if fault := checkCharacters(p.text); fault != nil {
		return nil, &syntaxError{p.above + fault.line, fault.cause}
	}
	if estimateValues(p.text) > maxDocumentValues {
		return nil, tooManyValues(p.above+1, "document", maxDocumentValues)
	}
	return r.parse(p)
}

func (r *yamlReader) parse(p piece) ([]*node, *syntaxError) {
	decoder := yaml.NewDecoder(bytes.NewReader(p.text))
	var documents []*node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlError(err, p)
		}
		for _, content := range document.Content {
			moveDown(content, p.above)
			root, err := r.value(content, 0)
			if err != nil {
				return nil, err
			}
			documents = append(documents, root)
		}
	}
}

// moveDown turns the lines of a piece into those of its file.
func moveDown(source *yaml.Node, lines int) {
	source.Line += lines
	for _, child := range source.Content {
		moveDown(child, lines)
	}
}

var (
	yamlErrorText = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// yamlError recovers the line from the parser's message, which leaves it out for the first line.
func yamlError(err error, p piece) *syntaxError {
	data := p.text
	parts := yamlErrorText.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		line = lineAt(data, max(0, bytes.Index(data, []byte("*"+anchor[1]))))
	}
	if at := bytes.IndexRune(data, '\u00a0'); at >= 0 {
		cause += fmt.Sprintf(" (line %d has a no-break space)", p.above+lineAt(data, at))
	} else if at := tabIndent.FindIndex(data); at != nil {
		cause += fmt.Sprintf(" (line %d is indented with a tab)", p.above+lineAt(data, at[0]))
	}
	return &syntaxError{p.above + max(line, 1), fmt.Sprintf("invalid YAML: %.300s", cause)}
}

// yamlReader builds the nodes of one file from YAML, and bounds them.
type yamlReader struct {
	// aliasLine is the line of the outermost alias being expanded, or 0.
	aliasLine                     int
	values, aliased, aliasedBytes int
}

func (r *yamlReader) value(source *yaml.Node, depth int) (*node, *syntaxError) {
	r.values++
	if r.values > maxFileValues {
		return nil, tooManyValues(source.Line, "file", maxFileValues)
	}
	if r.aliasLine > 0 {
		r.aliasedBytes += len(source.Value)
		if r.aliasedBytes > maxFileBytes {
			return nil, &syntaxError{r.aliasLine, fmt.Sprintf("aliases expand to more than %d MiB", maxFileBytes>>20)}
		}
		r.aliased++
		if r.aliased > maxAliasedValues {
			return nil, &syntaxError{r.aliasLine, fmt.Sprintf("aliases expand to more than %d values", maxAliasedValues)}
		}
	}
	switch {
	case source.Kind == yaml.AliasNode:
		if r.aliasLine == 0 {
			r.aliasLine = source.Line
			defer func() { r.aliasLine = 0 }()
		}
		return r.value(source.Alias, depth)
	case source.Kind == yaml.ScalarNode:
		return yamlScalar(source), nil
	case depth >= maxNesting:
		return nil, tooDeep(source.Line)
	}
	children := make([]*node, len(source.Content))
	for i, child := range source.Content {
		var err *syntaxError
		if children[i], err = r.value(child, depth+1); err != nil {
			return nil, err
		}
	}
	if source.Kind == yaml.SequenceNode {
		return &node{typ: listNode, line: source.Line, items: children}, nil
	}
	return yamlMapping(source, children)
}

// yamlMapping pairs up keys and values. A mapping's own keys override those merged in with "<<".
func yamlMapping(source *yaml.Node, children []*node) (*node, *syntaxError) {
	n := &node{typ: mapNode, line: source.Line}
	var merged []*node
	for i := 0; i < len(children); i += 2 {
		key, value := children[i], children[i+1]
		switch {
		case key.typ == listNode || key.typ == mapNode:
			return nil, &syntaxError{key.line, "a key is " + key.describe() + " (is this a template that was not rendered?)"}
		case source.Content[i].ShortTag() != "!!merge":
			n.members = append(n.members, member{key.text, key.line, value})
		case value.typ == listNode:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}
	if len(merged) == 0 {
		return n, nil
	}
	taken := map[string]bool{}
	for _, own := range n.members {
		taken[own.key] = true
	}
	for _, mapping := range merged {
		if mapping.typ != mapNode {
			return nil, &syntaxError{mapping.line, `"<<" needs a mapping, not ` + mapping.describe()}
		}
		for _, inherited := range mapping.members {
			if !taken[inherited.key] {
				taken[inherited.key] = true
				n.members = append(n.members, inherited)
			}
		}
	}
	return n, nil
}

func yamlScalar(source *yaml.Node) *node {
	n := &node{typ: textNode, line: source.Line, text: source.Value}
	switch source.ShortTag() {
	case "!!null":
		n.typ, n.text = nullNode, ""
	case "!!bool":
		n.typ, n.text = boolNode, strings.ToLower(n.text)
	case "!!float":
		n.typ = numberNode
	case "!!int":
		n.typ = numberNode
		if number, err := strconv.ParseInt(n.text, 0, 64); err == nil {
			n.text = strconv.FormatInt(number, 10)
		}
	}
	return n
}
