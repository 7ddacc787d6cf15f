package xds

import (
	"strconv"
	"strings"
)

// Envoy builds a route table anew for any change, in a time that grows with its hosts. So a gateway
// may take each table in scopes, and work out from a request's host which of them has its routes.

// ScopeBits is the length of a scope's index.
const ScopeBits = 6

// NumScopes is the number of scopes of one table.
const NumScopes = 1 << ScopeBits

// ScopeKeeper names a listener that takes no connection. Envoy's one subscription to scopes
// ends with the last listener that has any, and it would not ask again for the next.
const ScopeKeeper = "scopes"

// ScopeName is "scope.INDEX.TABLE", which names both a scope and its route configuration.
type ScopeName struct {
	Table string
	Index uint8
}

func (n ScopeName) String() string { return "scope." + strconv.Itoa(int(n.Index)) + "." + n.Table }

// ScopesOf returns the names of all scopes of a table.
func ScopesOf(table string) []string {
	names := make([]string, NumScopes)
	for i := range names {
		names[i] = ScopeName{table, uint8(i)}.String()
	}
	return names
}

// ParseScopeName accepts only what String writes.
func ParseScopeName(text string) (ScopeName, bool) {
	rest, _ := strings.CutPrefix(text, "scope.")
	indexText, table, _ := strings.Cut(rest, ".")
	index, err := strconv.ParseUint(indexText, 10, ScopeBits)
	name := ScopeName{table, uint8(index)}
	return name, err == nil && name.String() == text
}

// HostAlphabet has the characters of the hosts that belong to one scope. Any other host must be in all.
const HostAlphabet = "-.0123456789abcdefghijklmnopqrstuvwxyz"

// CharacterCodes returns what the character at a position of HostAlphabet adds to a scope's index
// anywhere in a host, and what more in its first label. The factors scatter neighbours, such as the digits.
func CharacterCodes(position int) (anywhere, inFirstLabel uint8) {
	return uint8(position * 37 % NumScopes), uint8(position * 6 % NumScopes)
}

// ScopeOf hashes a host in lower case, and reports false unless it is all of HostAlphabet. The hash is the exclusive or of its
// characters' codes, since Envoy can compute each bit of that by regular expressions. With one set of codes, the 7s of app-7.team-7 would cancel.
func ScopeOf(host string) (index uint8, ok bool) {
	firstLabel, _, _ := strings.Cut(host, ".")
	for i := range len(host) {
		position := strings.IndexByte(HostAlphabet, host[i])
		if position < 0 {
			return 0, false
		}
		anywhere, inFirstLabel := CharacterCodes(position)
		if index ^= anywhere; i < len(firstLabel) {
			index ^= inFirstLabel
		}
	}
	return index, true
}
