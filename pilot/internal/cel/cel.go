// Package cel checks expressions in the Common Expression Language. It evaluates none: that is for Envoy.
package cel

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/parser"
)

const (
	// MaxLength bounds the time that a parse takes, here and in Envoy.
	MaxLength = 2048
	// maxDepth is well below the depth at which Envoy's parser gives up.
	maxDepth = 16
)

// CheckSyntax reports why a text is no expression.
func CheckSyntax(expression string) error {
	_, err := parse(expression, parser.Macros(parser.AllMacros...), parser.EnableIdentEscapeSyntax(true))
	return err
}

func parse(expression string, options ...parser.Option) (*ast.AST, error) {
	p, err := parser.NewParser(append(options, parser.ExpressionSizeCodePointLimit(MaxLength))...)
	if err != nil {
		return nil, err
	}
	parsed, faults := p.Parse(common.NewTextSource(expression))
	if all := faults.GetErrors(); len(all) > 0 {
		return nil, errors.New(strings.TrimPrefix(all[0].Message, "Syntax error: "))
	}
	return parsed, nil
}

// call is a function as Envoy looks it up when it loads an expression. One that it lacks gets the listener rejected.
type call struct {
	name      string
	onValue   bool
	arguments int
}

var envoyCalls = map[call]bool{
	{"size", false, 1}: true, {"size", true, 0}: true,
	{"contains", true, 1}: true, {"startsWith", true, 1}: true, {"endsWith", true, 1}: true, {"matches", true, 1}: true, {"matches", false, 2}: true,
	{"int", false, 1}: true, {"uint", false, 1}: true, {"double", false, 1}: true, {"duration", false, 1}: true, {"timestamp", false, 1}: true,
}

// CheckForEnvoy reports why Envoy may not load an expression. It passes only what Envoy is known to take.
func CheckForEnvoy(expression string) error {
	// The other macros loop, which Envoy forbids. Left unexpanded, they are unknown functions.
	parsed, err := parse(expression, parser.Macros(parser.HasMacro), parser.MaxRecursionDepth(maxDepth))
	if err != nil {
		return err
	}
	for _, part := range ast.MatchDescendants(ast.NavigateAST(parsed), ast.AllMatcher()) {
		switch {
		case part.Depth() > maxDepth:
			return errors.New("it is nested too deeply")
		case part.Kind() == ast.StructKind:
			return errors.New("it makes a message")
		case part.Kind() == ast.CallKind:
			if err := checkCall(part.AsCall()); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkCall(c ast.CallExpr) error {
	name, arguments := c.FunctionName(), c.Args()
	if _, isOperator := operators.FindReverse(name); isOperator {
		return nil
	}
	if !envoyCalls[call{name, c.IsMemberFunction(), len(arguments)}] {
		return fmt.Errorf("it calls %.40s, with %d arguments", name, len(arguments))
	}
	if name == "matches" && arguments[len(arguments)-1].Kind() == ast.LiteralKind {
		pattern, _ := arguments[len(arguments)-1].AsLiteral().Value().(string)
		return checkPattern(pattern)
	}
	return nil
}
