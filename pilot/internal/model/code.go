package model

import (
	"fmt"
	"slices"
	"strings"
)

// Code names a kind of Finding. Alerts and annotations use it, so it never changes.
type Code string

// These say what pilotd makes of its input.
const (
	// CodeUnusable is that of an error which has no other, and CodeIgnored that of such a warning.
	CodeUnusable Code = "Unusable"
	CodeIgnored  Code = "Ignored"

	CodeUnsupportedKind    Code = "UnsupportedKind"
	CodeUnsupportedByGRPC  Code = "UnsupportedByGRPC"
	CodeUnsupportedByEnvoy Code = "UnsupportedByEnvoy"
	CodeOverridden         Code = "Overridden"
	CodeUnknownReference   Code = "UnknownReference"
	CodeUnknownProtocol    Code = "UnknownProtocol"
	CodeIdentityWithoutTLS Code = "IdentityWithoutTLS"
	CodeSourceFailing      Code = "SourceFailing"
)

// These say that calls fail, or that a rule does not do what it is there for.
const (
	CodeMissingDestination     Code = "MissingDestination"
	CodeNoEndpoints            Code = "NoEndpoints"
	CodeUnknownTargetPort      Code = "UnknownTargetPort"
	CodeTLSMismatch            Code = "TLSMismatch"
	CodeRootMismatch           Code = "RootMismatch"
	CodeSelectorMatchesNothing Code = "SelectorMatchesNothing"
	CodeRuleMatchesNothing     Code = "RuleMatchesNothing"
	CodePolicyNotEnforced      Code = "PolicyNotEnforced"
	CodeCredentialExpiring     Code = "CredentialExpiring"
)

var failingCodes = []Code{
	CodeMissingDestination, CodeNoEndpoints, CodeUnknownTargetPort, CodeTLSMismatch, CodeRootMismatch,
	CodeSelectorMatchesNothing, CodeRuleMatchesNothing, CodePolicyNotEnforced, CodeCredentialExpiring,
}

// Codes holds all that there are.
var Codes = append([]Code{
	CodeUnusable, CodeIgnored, CodeUnsupportedKind, CodeUnsupportedByGRPC, CodeUnsupportedByEnvoy, CodeOverridden,
	CodeUnknownReference, CodeUnknownProtocol, CodeIdentityWithoutTLS, CodeSourceFailing,
}, failingCodes...)

// Coded returns the finding with a code.
func (f Finding) Coded(code Code) Finding {
	f.Code = code
	return f
}

// NeedsAction tells a finding that breaks something from one that only informs.
func (f Finding) NeedsAction() bool {
	return f.Severity == Error || slices.Contains(failingCodes, f.Code)
}

func (f Finding) withDefaultCode() Finding {
	switch {
	case f.Code != "":
		return f
	case f.Severity == Error:
		return f.Coded(CodeUnusable)
	default:
		return f.Coded(CodeIgnored)
	}
}

// SilenceAnnotation lists, with commas between, the codes that are not to be reported of an object.
const SilenceAnnotation = "pilotd.io/silence"

// silencing is the severity of a Finding that only hides those of its object and code. So it comes and goes as they do.
const silencing Severity = "silencing"

// Silences returns the findings, without an object, that put the annotation's value into effect.
func Silences(annotation string) (findings []Finding) {
	field := ChildPath("metadata.annotations", SilenceAnnotation)
	for text := range strings.SplitSeq(annotation, ",") {
		finding := Finding{Severity: silencing, Code: Code(strings.TrimSpace(text))}
		switch {
		case finding.Code == "" || slices.Contains(findings, finding):
			continue
		case finding.Code == CodeUnusable || !slices.Contains(Codes, finding.Code):
			finding = Finding{Severity: Warning, Field: field, Cause: fmt.Sprintf("%.60q is no code that can be silenced", finding.Code), Effect: "it silences nothing"}
		}
		if findings = append(findings, finding); len(findings) == len(Codes) {
			break
		}
	}
	return findings
}

// silence is what a silencing Finding shares with those that it hides.
type silence struct {
	object  ObjectID
	cluster string
	code    Code
}

func (f Finding) silence() silence {
	return silence{f.Object.ID(), f.Object.Cluster, f.withDefaultCode().Code}
}

// Unsilenced drops the findings that an annotation hides, and those that hide them.
func Unsilenced(findings []Finding) []Finding {
	silences := map[silence]bool{}
	for _, finding := range findings {
		if finding.Severity == silencing {
			silences[finding.silence()] = true
		}
	}
	return slices.DeleteFunc(findings, func(f Finding) bool { return silences[f.silence()] })
}
