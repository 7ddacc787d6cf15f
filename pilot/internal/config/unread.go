package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// This file decides what is in force in place of text that has never been read.

// unreadName starts the names of the fallbacks. No real object's name has a space.
const unreadName = "unread text in "

// beforeAll makes a fallback older than any object, so that it gives way to none.
var beforeAll = time.Time{}.Add(-time.Second)

// unreadKinds says what the fallback of each kind stands for.
var unreadKinds = map[string]ir.UnreadKind{
	VirtualService.Name: ir.UnreadTraffic, DestinationRule.Name: ir.UnreadClientTLS,
	PeerAuthentication.Name: ir.UnreadPeerAuthentication, AuthorizationPolicy.Name: ir.UnreadAuthorization,
	RequestAuthentication.Name: ir.UnreadRequestAuthentication,
}

// unreadText is a part of a file that could not be read, and why.
type unreadText struct {
	guess
	severity model.Severity
	place    model.ObjectRef
	cause    string
	// effect is what happens in any case.
	effect string
}

// finding gives the cause and the effect. Where no earlier reading is known, the guess is in force.
func (u unreadText) finding(effective bool) model.Finding {
	finding := model.Finding{Severity: u.severity, Object: u.place, Cause: u.cause, Effect: u.effect}
	var effects []string
	if len(u.kinds) > 0 {
		where := "every namespace"
		if u.namespaces[0] != "" {
			where = fmt.Sprintf("namespace %.200s", strings.Join(u.namespaces, ", "))
		}
		whose := "servers"
		if slices.Equal(u.kinds, []*Kind{RequestAuthentication}) {
			whose = "sidecars"
		}
		effects = append(effects, "the policy of the "+whose+" in "+where+" is withheld (running ones keep theirs, and new ones deny every call)")
	}
	if len(u.tls) > 0 {
		hosts := u.tls[0].host
		if len(u.tls) > 1 {
			hosts += fmt.Sprintf(" and %d more", len(u.tls)-1)
		}
		effects = append(effects, "calls to "+hosts+" need mutual TLS")
	}
	if u.anyTLS {
		effects = append(effects, "running clients keep their TLS")
	}
	switch closed := strings.Join(effects, ", and "); {
	case closed == "" && effective && u.traffic:
		finding.Effect = "it has never been read, so until it is mended running clients keep the names and routes that they have"
		return finding
	case closed == "":
		return finding
	case effective:
		finding.Effect = "it may hold a security rule and has never been read, so until it is mended " + closed
	default:
		finding.Effect += "; it may hold a security rule, so once pilotd starts or restarts with it, " + closed
	}
	finding.Severity = model.Error
	return finding
}

func (g guess) guardsAccess() bool { return len(g.kinds) > 0 || g.anyTLS }

// matters reports whether anything has to be withheld for the text.
func (g guess) matters() bool { return g.guardsAccess() || g.traffic }

// mayHold reports whether the text may define an object of this kind and namespace.
func (g guess) mayHold(key Key) bool {
	if key.Kind == DestinationRule.Name {
		return g.anyTLS || len(g.kinds) > 0 && g.names == nil
	}
	return slices.Contains(g.kinds, FindKind(key.Kind)) &&
		(key.Namespace == "" || g.namespaces[0] == "" || slices.Contains(g.namespaces, key.Namespace))
}

// unreadFallbacks returns the strictest objects that the unread parts of a file may amount to.
func unreadFallbacks(path, cluster string, parts []unreadText) []*Result {
	var results []*Result
	seen := map[Key]bool{}
	add := func(kind *Kind, namespace, suffix string, spec proto.Message) {
		ref := model.ObjectRef{Kind: kind.Name, Namespace: namespace, Name: unreadName + path + suffix, Cluster: cluster, File: path}
		if !seen[keyOf(ref)] {
			seen[keyOf(ref)] = true
			object := &Object{Ref: ref, Created: beforeAll, Spec: spec, Unread: suffix == ""}
			results = append(results, &Result{Ref: ref, Object: object.translated(true)})
		}
	}
	strictest := map[*Kind]proto.Message{
		AuthorizationPolicy:   &security.AuthorizationPolicy{Action: security.AuthorizationPolicy_DENY, Rules: []*security.Rule{{}}},
		PeerAuthentication:    &security.PeerAuthentication{Mtls: strictMTLS},
		RequestAuthentication: &security.RequestAuthentication{},
	}
	for _, part := range parts {
		for _, kind := range part.kinds {
			for _, namespace := range part.namespaces {
				add(kind, namespace, "", strictest[kind])
			}
		}
		if part.traffic {
			add(VirtualService, "", "", &networking.VirtualService{})
		}
		if part.anyTLS {
			add(DestinationRule, "", "", &networking.DestinationRule{})
		}
		for _, rule := range part.tls {
			add(DestinationRule, rule.namespace, " for "+rule.host, &networking.DestinationRule{
				Host: rule.host, TrafficPolicy: &networking.TrafficPolicy{Tls: meshTLS},
			})
		}
	}
	return results
}

// unlisted stands for the objects of a kind that a cluster does not let pilotd list.
func (k *Kind) unlisted(cluster string) *Result {
	result := &Result{Ref: model.ObjectRef{Kind: k.Name, Name: "all of the cluster", Cluster: cluster}}
	effect := "they have no effect, and sidecars go by the MeshConfig alone"
	if slices.Contains(policyKinds, k) {
		result.Object = (&Object{Ref: result.Ref, Created: beforeAll, Spec: k.newSpec(), Unread: true}).translated(true)
		effect = "until it may, the policy of sidecars is withheld (running ones keep theirs, and new ones deny every call)"
	}
	result.Findings = []model.Finding{{
		Severity: model.Warning, Object: model.ObjectRef{Kind: k.Name, Cluster: cluster},
		Cause: "pilotd may not list " + k.Plural + "." + k.Group, Effect: effect,
	}}
	return result
}
