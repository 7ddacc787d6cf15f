package capture

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// table collects one family's part of a transaction.
type table struct {
	conn   *nftables.Conn
	family family
	nft    *nftables.Table
	err    error
}

func replaceTable(conn *nftables.Conn, f family) *table {
	nft := &nftables.Table{Name: "pilotd", Family: nftables.TableFamilyIPv4}
	if f == ipv6 {
		nft.Family = nftables.TableFamilyIPv6
	}
	// Deleting a table that does not exist would fail.
	conn.AddTable(nft)
	conn.DelTable(nft)
	conn.AddTable(nft)
	return &table{conn: conn, family: f, nft: nft}
}

type chain struct {
	*table
	nft *nftables.Chain
}

func (t *table) chain(name string, hook *nftables.ChainHook) chain {
	return chain{t, t.conn.AddChain(&nftables.Chain{
		Name: name, Table: t.nft, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: nftables.ChainPriorityNATDest,
	})}
}

// match is a condition on a packet. Nil matches none.
type match []expr.Any

// Each match loads its value into this register, and tests it at once.
const register = unix.NFT_REG_1

func (c chain) pass(all ...match) { c.rule(all, &expr.Verdict{Kind: expr.VerdictAccept}) }

func (c chain) redirect(port uint16, all ...match) {
	// nft lists a redirect to a port only after a match of the protocol, and could not restore it otherwise.
	c.rule(append(all, meta(expr.MetaKeyL4PROTO, expr.CmpOpEq, []byte{unix.IPPROTO_TCP})),
		&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, port)}, &expr.Redir{RegisterProtoMin: register})
}

func (c chain) rule(all []match, action ...expr.Any) {
	if !slices.ContainsFunc(all, func(m match) bool { return m == nil }) {
		c.conn.AddRule(&nftables.Rule{Table: c.nft.Table, Chain: c.nft, Exprs: append(slices.Concat(all...), action...)})
	}
}

func meta(key expr.MetaKey, op expr.CmpOp, value []byte) match {
	return match{&expr.Meta{Key: key, Register: register}, &expr.Cmp{Op: op, Register: register, Data: value}}
}

func notTCP() match { return meta(expr.MetaKeyL4PROTO, expr.CmpOpNeq, []byte{unix.IPPROTO_TCP}) }

func arrivesOn(name string) match {
	return meta(expr.MetaKeyIIFNAME, expr.CmpOpEq, []byte(name+"\x00"))
}

func leavesOn(name string) match { return meta(expr.MetaKeyOIFNAME, expr.CmpOpEq, []byte(name+"\x00")) }

func ownedBy(uid uint32) match {
	return meta(expr.MetaKeySKUID, expr.CmpOpEq, binary.NativeEndian.AppendUint32(nil, uid))
}

func (t *table) source() *expr.Payload {
	if t.family == ipv6 {
		return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 8, Len: 16}
	}
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4}
}

// destination follows the source in both families' headers.
func (t *table) destination() *expr.Payload {
	field := t.source()
	field.Offset += field.Len
	return field
}

func (t *table) from(ip netip.Addr) match {
	return match{t.source(), &expr.Cmp{Register: register, Data: ip.AsSlice()}}
}

func (t *table) to(ip netip.Addr) match {
	return match{t.destination(), &expr.Cmp{Register: register, Data: ip.AsSlice()}}
}

func (c chain) toPorts(name string, ports []uint16) match {
	var elements []nftables.SetElement
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		elements = append(elements, nftables.SetElement{Key: binary.BigEndian.AppendUint16(nil, port)})
	}
	port := &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
	return c.lookup(port, &nftables.Set{Name: name + "_ports", KeyType: nftables.TypeInetService}, elements)
}

func (c chain) toRanges(name string, ranges []netip.Prefix) match {
	var elements []nftables.SetElement
	var previous netip.Prefix
	// The kernel refuses ranges that overlap. In this order, one that lies within another follows it.
	for _, r := range slices.SortedFunc(slices.Values(ranges), netip.Prefix.Compare) {
		if !c.family.has(r.Addr()) || previous.Overlaps(r) {
			continue
		}
		previous = r
		elements = append(elements, nftables.SetElement{Key: r.Addr().AsSlice()})
		// A range that holds the highest address has no end.
		if end := lastAddress(r).Next(); end.IsValid() {
			elements = append(elements, nftables.SetElement{Key: end.AsSlice(), IntervalEnd: true})
		}
	}
	set := &nftables.Set{Name: name + "_ranges", KeyType: nftables.TypeIPAddr, Interval: true}
	if c.family == ipv6 {
		set.KeyType = nftables.TypeIP6Addr
	}
	return c.lookup(c.destination(), set, elements)
}

func lastAddress(r netip.Prefix) netip.Addr {
	bytes := r.Addr().AsSlice()
	for bit := r.Bits(); bit < r.Addr().BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}

// elementsPerMessage keeps a list within the 64 KiB of a netlink attribute.
const elementsPerMessage = 1024

// lookup adds a set, and matches the packets whose field is in it.
func (c chain) lookup(field *expr.Payload, set *nftables.Set, elements []nftables.SetElement) match {
	if len(elements) == 0 {
		return nil
	}
	set.Table, set.Name = c.nft.Table, c.nft.Name+"_"+set.Name
	c.err = errors.Join(c.err, c.conn.AddSet(set, nil))
	for some := range slices.Chunk(elements, elementsPerMessage) {
		c.err = errors.Join(c.err, c.conn.SetAddElements(set, some))
	}
	return match{field, &expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID}}
}
