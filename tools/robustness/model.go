package main

import (
	"errors"
	"fmt"
	"slices"
)

// The promises. Each violation wraps one of them.
var (
	errEmptied   = errors.New("a service with live endpoints was emptied")
	errInvented  = errors.New("a client was given endpoints that a source never held together")
	errBackwards = errors.New("a stream went backwards")
	errRejected  = errors.New("a client rejected what it was sent")
	errFailed    = errors.New("a call failed")
	errOpened    = errors.New("a call that both the old and the new policy deny succeeded")
	errLockedOut = errors.New("a call that every policy allows failed")
	errDiverged  = errors.New("a client did not converge")
	errLeaked    = errors.New("memory or goroutines did not return to their baseline")
)

// source is one of the mesh's three registries.
type source int

const (
	east source = iota
	west
	etcd
	sources
)

func (s source) String() string { return [sources]string{"east", "west", "etcd"}[s] }

// history is the naive model of one service: every state that each source has
// held, in order. A state is a sorted list of addresses, and an address is
// only ever in one source.
type history struct {
	states   [sources][][]string
	sourceOf map[string]source
	// home is the source that always has endpoints.
	home source
}

func (h *history) record(in source, state []string) {
	if h.sourceOf == nil {
		h.sourceOf = map[string]source{}
	}
	for _, address := range state {
		h.sourceOf[address] = in
	}
	h.states[in] = append(h.states[in], slices.Sorted(slices.Values(state)))
}

func (h *history) latest() (addresses []string) {
	for _, states := range h.states {
		addresses = append(addresses, states[len(states)-1]...)
	}
	slices.Sort(addresses)
	return addresses
}

// position is how far a stream has come in each source's history.
type position struct {
	state [sources]int
	// unread marks the sources that the stream's replica may have started without, until the stream shows them.
	unread [sources]bool
	told   bool
}

// advance checks one view that a stream was given. Sources may lag by different
// amounts, so each is followed by itself.
func (h *history) advance(at *position, view []string) error {
	// A stream that was given another source's endpoints in place of the home's is told when those go.
	if len(view) == 0 && (!at.told || !at.unread[h.home]) {
		return errEmptied
	}
	at.told = true
	var parts [sources][]string
	for _, address := range slices.Sorted(slices.Values(view)) {
		in, known := h.sourceOf[address]
		if !known {
			return fmt.Errorf("%w: %s", errInvented, address)
		}
		parts[in] = append(parts[in], address)
	}
	for in, part := range parts {
		if at.unread[in] = at.unread[in] && len(part) == 0; at.unread[in] {
			continue
		}
		same := func(state []string) bool { return slices.Equal(state, part) }
		states := h.states[in]
		switch ahead := slices.IndexFunc(states[at.state[in]:], same); {
		case ahead >= 0:
			at.state[in] += ahead
		case slices.ContainsFunc(states, same):
			return fmt.Errorf("%w: %s had reached %v, and then showed %v", errBackwards, source(in), states[at.state[in]], part)
		case len(part) == 0:
			return fmt.Errorf("%w: its shard in %s vanished", errEmptied, source(in))
		default:
			return fmt.Errorf("%w: %v in %s", errInvented, part, source(in))
		}
	}
	return nil
}
