package config

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/suggest"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// policyKinds are the kinds whose absence opens a server.
var policyKinds = []*Kind{AuthorizationPolicy, PeerAuthentication, RequestAuthentication}

// trafficKinds are those whose absence takes a name, a route or a bound from a client.
var trafficKinds = []*Kind{ServiceEntry, WorkloadEntry, VirtualService, DestinationRule, Sidecar, Gateway}

func isTrafficKind(name string) bool {
	return slices.Contains(trafficKinds, FindKind(name)) || GatewayKind(name) != nil
}

// guess is what text that could not be read may hold. It errs on the side of more.
type guess struct {
	kinds []*Kind
	// namespaces holds those of the policies. It has the one member "" if they may be in any.
	namespaces []string
	// tls holds the hosts for which a DestinationRule asks for TLS.
	tls []tlsHost
	// anyTLS means that one may ask for it, whether or not its host and namespace can be told.
	anyTLS bool
	// traffic means that it may define services or routes.
	traffic bool
	// names holds the objects' names, as far as they can be told.
	names map[string]bool
}

type tlsHost struct{ namespace, host string }

// anything is the guess for text of which nothing is known.
var anything = guess{kinds: policyKinds, namespaces: []string{""}, anyTLS: true, traffic: true}

// clues gathers the words of a text that tell what it is about.
type clues struct {
	guess
	policies, spaces map[string]bool
	// Each of these counts a word where it appears, and again where it has a value that can be trusted.
	kindWords, kindValues, versionWords, versionValues, namespaceWords, namespaceValues int
	// lists counts the kinds that only hold other objects, and objects those of the policies.
	lists, objects int
	// security is set by the security group's name.
	security bool
	rule     destinationClues
}

// destinationClues describes the object being scanned, if that is a DestinationRule.
type destinationClues struct {
	kind, namespace, host string
	tls                   bool
}

// guessAt goes by words alone, since the structure is what cannot be trusted.
// It also reports whether the text names any kind or API group.
func guessAt(text []byte) (g guess, identified bool) {
	c := clues{guess: guess{names: map[string]bool{}}, policies: map[string]bool{}, spaces: map[string]bool{}}
	// Without its zero bytes, ASCII in a wider encoding is legible.
	if bytes.IndexByte(text, 0) >= 0 {
		text = bytes.ReplaceAll(text, []byte{0}, nil)
	}
	for w := range wordsOf(string(text)) {
		c.note(w)
	}
	c.endObject()
	// An object whose kind is lost is a policy unless its group says otherwise.
	lost := c.kindWords > c.kindValues && (c.versionValues < c.kindWords || c.security) || c.versionWords > max(c.versionValues, c.kindValues)
	vague := lost || c.security && (len(c.policies) == 0 || c.kindValues < c.versionWords)
	for _, kind := range policyKinds {
		if vague || c.policies[kind.Name] {
			c.kinds = append(c.kinds, kind)
		}
	}
	c.namespaces = slices.Sorted(maps.Keys(c.spaces))
	// A namespace that is not given may be "default", or may be what the fault has spoilt.
	if c.namespaceWords > c.namespaceValues || c.namespaceValues < max(1, c.objects, c.versionWords-c.lists) {
		c.namespaces = []string{""}
	}
	return c.guess, c.kindValues+c.versionValues+len(c.kinds) > 0
}

func (c *clues) note(w word) {
	switch w.text {
	case "kind":
		c.kindWords++
	case "apiVersion":
		c.versionWords++
	case "namespace":
		c.namespaceWords++
	case "principals", "notPrincipals":
		c.policies[AuthorizationPolicy.Name] = true
	case "jwtRules":
		c.policies[RequestAuthentication.Name] = true
	case AuthorizationPolicy.Name, PeerAuthentication.Name, RequestAuthentication.Name:
		c.policies[w.text] = true
	case DestinationRule.Name:
		c.rule.kind = cmp.Or(c.rule.kind, w.text)
	}
	c.traffic, c.anyTLS = c.traffic || isTrafficKind(w.text), c.anyTLS || w.text == gatewayapi.BackendTLSKind
	c.security = c.security || strings.HasPrefix(w.text, "security.") && strings.Contains(w.text, "/v")
	c.rule.tls = c.rule.tls || networking.ClientTLSSettings_TLSmode_value[w.text] != 0 ||
		w.key == "mode" && networking.ClientTLSSettings_TLSmode_value[strings.ToUpper(w.text)] != 0
	switch w.key {
	case "kind":
		c.noteKind(w)
	case "apiVersion":
		if w.whole && (w.text == "v1" || strings.Contains(w.text, "/v")) {
			c.versionValues++
		}
	case "name":
		c.names[strings.Clone(w.text)] = true
	case "namespace":
		if w.whole && istio.IsNamespace(w.text) {
			c.namespaceValues++
			c.spaces[strings.Clone(w.text)] = true
		}
	case "action":
		if w.text == "ALLOW" || w.text == "DENY" || w.text == "CUSTOM" {
			c.policies[AuthorizationPolicy.Name] = true
		}
	case "mode":
		if w.text == "STRICT" {
			c.policies[PeerAuthentication.Name] = true
		}
	}
	if c.rule.kind == DestinationRule.Name || c.rule.kind == "" {
		if c.rule.namespace == "" && suggest.Resembles(w.key, "namespace") && istio.IsNamespace(w.text) {
			c.rule.namespace = w.text
		} else if c.rule.host == "" && suggest.Resembles(w.key, "host") && istio.IsHostPattern(w.text) {
			c.rule.host = w.text
		}
	}
}

func (c *clues) noteKind(w word) {
	name := cmp.Or(suggest.Nearest(w.text, istioKinds), w.text)
	// A kind that is cut short may be any that starts so.
	for _, kind := range policyKinds {
		if strings.HasPrefix(kind.Name, w.text) {
			name = kind.Name
		}
	}
	if c.rule.kind != "" && (c.rule.kind != name || c.rule.host != "") {
		c.endObject()
	}
	c.rule.kind = name
	c.traffic = c.traffic || isTrafficKind(name)
	switch {
	case slices.Contains(policyKinds, FindKind(name)):
		c.policies[name] = true
		c.objects++
	case strings.HasSuffix(name, "List"):
		c.lists++
	}
	if w.whole || slices.Contains(istioKinds, name) {
		c.kindValues++
	}
}

func (c *clues) endObject() {
	if rule := c.rule; (rule.kind == DestinationRule.Name || rule.kind == "") && rule.tls {
		c.anyTLS = true
		if rule.host != "" {
			c.tls = append(c.tls, tlsHost{strings.Clone(cmp.Or(rule.namespace, "default")), strings.Clone(rule.host)})
		}
	}
	c.rule = destinationClues{}
}

// word is a run of the characters that names are made of.
type word struct {
	text string
	// key is the word before it, if a colon stands between them on one line.
	key string
	// whole means that the word is followed by what ends a value, and so was not cut short.
	whole bool
}

// wordsOf passes over lines that are comments.
func wordsOf(text string) iter.Seq[word] {
	inWord := func(c rune) bool {
		return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '-' && c <= '9' || c == '_' || c == '*'
	}
	return func(yield func(word) bool) {
		for line := range strings.Lines(text) {
			if strings.HasPrefix(strings.TrimSpace(line), "#") {
				continue
			}
			for previous := ""; ; {
				start := strings.IndexFunc(line, inWord)
				if start < 0 {
					break
				}
				gap, rest := line[:start], strings.TrimLeftFunc(line[start:], inWord)
				w, next := word{text: line[start : len(line)-len(rest)]}, strings.TrimLeft(rest, "\"' \t")
				if strings.Trim(gap, "\"' \t\u00a0[") == ":" {
					w.key = previous
				}
				w.whole = next != "" && strings.IndexByte("\n,}#", next[0]) >= 0
				if !yield(w) {
					return
				}
				previous, line = w.text, rest
			}
		}
	}
}

// words writes a node out for guessAt.
func (n *node) words(text []byte) []byte {
	text = append(text, n.text...)
	if n.typ != listNode {
		text = append(text, '\n')
	}
	for _, item := range n.items {
		text = item.words(text)
	}
	for _, m := range n.members {
		text = m.value.words(append(append(text, m.key...), ": "...))
	}
	return text
}
