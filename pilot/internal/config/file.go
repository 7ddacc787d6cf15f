package config

import (
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

const (
	keptEffect    = "the file's last good content, if any, stays in force"
	skippedEffect = "the document is skipped, and no object that this file held is removed"
)

// maxUnread bounds the unread parts of a file that are told apart.
const maxUnread = 1000

// maxFileFindings bounds the findings of all the objects in a file. Past it, only the cause of a refusal is kept.
const maxFileFindings = 20_000

// File is the outcome of reading one file.
type File struct {
	// Results holds the objects of the kinds that pilotd acts on, in order.
	Results []Result
	// Findings holds what concerns no such object.
	Findings []model.Finding
	// Partial is set if some or all of the file could not be read, so that an
	// object's absence from Results does not mean that it was removed.
	Partial bool
	// Services holds the Kubernetes Services, unread.
	Services []Manifest

	// unread holds the parts that could not be read, and notes the other Findings.
	unread []unreadText
	notes  []model.Finding
	// broken is set by a fault in the text itself, such as a syntax error.
	broken bool
	// overflowed means that one unread part stands for all those past maxUnread.
	overflowed bool
	// These count towards the limits of a file.
	findingCount int
	entries      istio.EntryBudget
}

// ParseFile reads and validates the YAML or JSON documents in data. The
// objects belong to cluster, and path only serves to name the file.
func ParseFile(path, cluster string, data []byte) File {
	var file File
	for d := range documentsOf(path, data) {
		if d.fault == nil {
			file.add(model.ObjectRef{File: path, Cluster: cluster}, d.root)
			if len(file.Results) <= maxFileObjects {
				continue
			}
			text, _ := plainText(data)
			d = document{fault: &syntaxError{cause: fmt.Sprintf("the file has more than %d objects (split it up)", maxFileObjects)}, text: text, whole: true}
		}
		if d.whole {
			file = File{}
		}
		g, identified := guessAt(d.text)
		if !identified {
			g.kinds, g.namespaces = anything.kinds, anything.namespaces
		}
		file.breakAt(model.ObjectRef{File: path, Line: d.fault.line}, d.fault.cause, g)
		if d.whole {
			break
		}
	}
	if file.findingCount > maxFileFindings {
		file.notes = append(file.notes, model.Finding{
			Severity: model.Warning, Object: model.ObjectRef{File: path},
			Cause: fmt.Sprintf("the file has more than %d findings", maxFileFindings), Effect: "of the rest, only one for each refused object is listed",
		})
	}
	file.Findings = file.findings(false)
	return file
}

func unreadableFile(path, cause string, g guess) File {
	var file File
	file.breakAt(model.ObjectRef{File: path}, cause, g)
	return file
}

func (f *File) breakAt(place model.ObjectRef, cause string, g guess) {
	f.Partial, f.broken = true, true
	f.unread = append(f.unread, unreadText{guess: g, severity: model.Error, place: place, cause: cause, effect: keptEffect})
}

// findings is told whether the fallbacks for the unread parts are in force.
func (f *File) findings(effective bool) []model.Finding {
	findings := slices.Clone(f.notes)
	guards := 0
	for i, part := range f.unread {
		if part.guardsAccess() {
			guards++
		}
		if i < istio.MaxFindings || part.guardsAccess() && guards <= istio.MaxFindings {
			findings = append(findings, part.finding(effective))
		}
	}
	return findings
}

// add reads one document, or one item of a list.
func (f *File) add(ref model.ObjectRef, root *node) {
	ref.Line = root.line
	name, apiVersion := root.get("kind").text, root.get("apiVersion").text
	group, _, _ := strings.Cut(apiVersion, "/")
	switch items, kind := root.get("items"), FindKind(name); {
	case root.typ == nullNode, len(f.Results) > maxFileObjects:
	case root.typ == listNode:
		for _, item := range root.items {
			f.add(ref, item)
		}
	case root.typ != mapNode:
		var g guess
		// It may be all that is left of a document that was cut short in its first line.
		if slices.ContainsFunc(objectFields, func(key string) bool {
			return root.text != "" && strings.HasPrefix(key, root.text) || strings.HasPrefix(root.text, key)
		}) {
			g = anything
		}
		f.skipAs(g, model.Error, ref, "expected an object with apiVersion and kind, found "+root.describe())
	case secondKindLine(root) > 0:
		ref.Line = secondKindLine(root)
		f.skip(root, ref, `kind is given twice (is a "---" line missing between two objects?)`)
	case strings.HasSuffix(name, "List") && items.typ == listNode:
		f.add(ref, items)
	case name == "List":
		f.skip(root, ref, "items: expected a list, found "+items.describe())
	case name == "" || apiVersion == "":
		f.addIncomplete(ref, root, kind != nil || isIstioGroup(group))
	case root.size() > maxDocumentValues:
		f.skip(root, ref, tooManyValues(0, "object", maxDocumentValues).cause)
	case group == gatewayv1.GroupName:
		f.addGatewayObject(ref, root)
	case apiVersion == "v1" && referentKinds[name] != nil:
		f.addReferent(ref, root)
	case kind == Gateway && !isIstioGroup(group): // Other projects have the kind too.
	case kind != nil && (isIstioGroup(group) || suggest.Nearest(group, []string{kind.Group}) != "" || group == apiVersion || looksLikePolicy(name, root)):
		f.addObject(kind, ref, root)
	case name == "Service" && apiVersion == "v1":
		f.Services = append(f.Services, Manifest{ref, root})
	case resemblesService(name, apiVersion, root):
		cause := fmt.Sprintf("it looks like a Service, but has kind %.40q and apiVersion %.40q", name, apiVersion)
		f.notes = append(f.notes, model.Finding{Severity: model.Warning, Object: ref, Cause: cause, Effect: "the object is ignored"})
	case isIstioGroup(group) || looksLikePolicy(name, root):
		f.addUnsupported(ref, root)
	}
}

// resemblesService tells a misspelt one from another project's kind of the same name, which has a group with dots.
func resemblesService(kind, apiVersion string, root *node) bool {
	return suggest.Resembles(kind, "Service") && !strings.Contains(apiVersion, ".") && root.get("spec").typ == mapNode
}

// looksLikePolicy tells a policy under a wrong apiVersion from another project's kind of the same name.
func looksLikePolicy(kind string, root *node) bool {
	return slices.ContainsFunc(policyKinds, func(k *Kind) bool { return suggest.Resembles(kind, k.Name) }) &&
		slices.ContainsFunc(root.get("spec").members, func(m member) bool {
			return slices.Contains([]string{"action", "rules", "selector", "mtls", "jwtRules"}, m.key)
		})
}

// addIncomplete tells a damaged object from a file that has some other use.
func (f *File) addIncomplete(ref model.ObjectRef, root *node, ofIstio bool) {
	const cause = "the document needs both apiVersion and kind"
	if ofIstio {
		f.skip(root, ref, cause)
		return
	}
	var g guess
	if slices.ContainsFunc(root.members, func(m member) bool {
		return slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "items"}, m.key)
	}) {
		g, _ = guessAt(root.words(nil))
	}
	f.skipAs(g, model.Warning, ref, cause)
}

func (f *File) addObject(kind *Kind, ref model.ObjectRef, root *node) {
	name := root.get("metadata").get("name")
	ref.Kind = kind.Name
	if !istio.IsObjectName(name.text) {
		ref.Line = name.line
		f.skip(root, ref, "metadata.name: expected a name, found "+name.describe())
		return
	}
	ref.Name = name.text
	if namespace := namespaceOf(root); istio.IsNamespace(namespace) {
		ref.Namespace = namespace
	}
	d := newDecoder(&Object{Ref: ref, lines: map[string]int{}})
	d.read(kind, root)
	f.entries.Spend(&d.Report, d.object.Spec)
	result := d.result()
	switch {
	case ref.Namespace == "" || d.namespaceInDoubt():
		// It may be any object that the file held.
		result.Ref.Namespace, result.Fallback, f.Partial = "", nil, true
		g, _ := guessAt(root.words(nil))
		g.namespaces = anything.namespaces
		f.addUnplaced(g, &result)
	case kind == DestinationRule && result.Object == nil && result.Fallback == nil:
		g, _ := guessAt(root.words(nil))
		f.addUnplaced(guess{tls: g.tls, anyTLS: g.anyTLS, names: g.names}, &result)
	}
	f.findingCount += len(result.Findings)
	if f.findingCount > maxFileFindings {
		result.Findings = onlyRefusal(result.Findings)
	}
	f.Results = append(f.Results, result)
}

// addUnplaced takes a refused security rule for unread text, since where it applies is not known.
func (f *File) addUnplaced(g guess, result *Result) {
	if !g.guardsAccess() {
		return
	}
	for i, finding := range result.Findings {
		if finding.Severity == model.Error {
			result.Findings[i].Effect = istio.RefusedEffect
		}
	}
	f.skipAs(g, model.Error, result.Ref, "where the rule applies cannot be told")
}

func onlyRefusal(findings []model.Finding) []model.Finding {
	for _, finding := range findings {
		if finding.Severity == model.Error {
			return []model.Finding{finding}
		}
	}
	return nil
}

// addUnsupported tells a misspelt kind from one that pilotd does not act on.
func (f *File) addUnsupported(ref model.ObjectRef, root *node) {
	kind := root.get("kind")
	ref.Line = kind.line
	if !slices.Contains(istioKinds, kind.text) {
		f.skip(root, ref, "unknown kind "+kind.describe()+suggest.Hint(kind.text, istioKinds))
		return
	}
	if name, namespace := root.get("metadata").get("name").text, namespaceOf(root); istio.IsObjectName(name) && istio.IsNamespace(namespace) {
		ref.Namespace, ref.Name = namespace, name
	}
	f.findingCount++
	if f.findingCount <= maxFileFindings {
		f.notes = append(f.notes, ignoredObject(ref, kind.text))
	}
}

func (f *File) skip(root *node, ref model.ObjectRef, cause string) {
	g, _ := guessAt(root.words(nil))
	f.skipAs(g, model.Error, ref, cause)
}

func (f *File) skipAs(g guess, severity model.Severity, ref model.ObjectRef, cause string) {
	f.Partial = true
	switch {
	case len(f.unread) < istio.MaxFindings, g.guardsAccess() && len(f.unread) < maxUnread:
	case g.guardsAccess() && !f.overflowed:
		g, f.overflowed = anything, true
	default:
		return
	}
	f.unread = append(f.unread, unreadText{g, severity, ref, cause, skippedEffect})
}

func isIstioGroup(group string) bool { return strings.HasSuffix(group, ".istio.io") }

func secondKindLine(root *node) int {
	seen := false
	for _, m := range root.members {
		if m.key == "kind" && seen {
			return m.line
		}
		seen = seen || m.key == "kind"
	}
	return 0
}
