package config

import (
	"fmt"
	"strconv"
)

// Limits on input. docs/limits.md states them.
const (
	maxFileBytes = 16 << 20
	// Keys count as values, and so does all that aliases expand to.
	maxFileValues     = 1_000_000
	maxDocumentValues = 250_000
	maxFileObjects    = 50_000
	maxNesting        = 64
	maxAliasedValues  = 250_000
)

type nodeType uint8

const (
	nullNode nodeType = iota
	textNode
	numberNode
	boolNode
	listNode
	mapNode
)

// node is a YAML or JSON value, with aliases and merge keys resolved.
type node struct {
	typ  nodeType
	line int
	// text is a scalar's value. Numbers are decimal, and booleans true or false.
	text    string
	items   []*node
	members []member
}

// member is one key of a mapping. Keys may repeat.
type member struct {
	key   string
	line  int
	value *node
}

// get returns the last value of key, or a null node.
func (n *node) get(key string) *node {
	for i := len(n.members) - 1; i >= 0; i-- {
		if n.members[i].key == key {
			return n.members[i].value
		}
	}
	return &node{line: n.line}
}

// size counts the keys and values in a node.
func (n *node) size() int {
	size := 1
	for _, item := range n.items {
		size += item.size()
	}
	for _, m := range n.members {
		size += 1 + m.value.size()
	}
	return size
}

// describe names the value for an error message.
func (n *node) describe() string {
	switch n.typ {
	case nullNode:
		return "nothing"
	case textNode:
		return fmt.Sprintf("%.60q", n.text)
	case listNode:
		return "a list"
	case mapNode:
		return "a mapping"
	default:
		return fmt.Sprintf("%.60s", n.text)
	}
}

// syntaxError makes a document, or a whole file, unusable. Its line is 0 if unknown.
type syntaxError struct {
	line  int
	cause string
}

func tooDeep(line int) *syntaxError {
	return &syntaxError{line, "values are nested more than " + strconv.Itoa(maxNesting) + " levels deep"}
}

func tooManyValues(line int, part string, limit int) *syntaxError {
	return &syntaxError{line, fmt.Sprintf("the %s has more than %d keys and values (split it up)", part, limit)}
}
