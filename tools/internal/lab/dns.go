package lab

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
)

// clusterDNS answers for Services from what the API server holds at that moment, so a test never waits for a cache.
type clusterDNS struct {
	ip      netip.Addr
	cluster *APIServer
	// outside maps each name outside the cluster to its []netip.Addr.
	outside sync.Map
}

func startClusterDNS(t T, cluster *APIServer) *clusterDNS {
	t.Helper()
	d := &clusterDNS{ip: NewIP(mainFamily), cluster: cluster}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(d.ip, 53)))
	Must(t, err)
	t.Cleanup(func() { conn.Close() })
	go func() {
		for {
			query := make([]byte, 1500)
			n, client, err := conn.ReadFromUDPAddrPort(query)
			if err != nil {
				return
			}
			go func() {
				if answer, err := d.answer(query[:n]); err == nil {
					_, _ = conn.WriteToUDPAddrPort(answer, client) // the client asks again
				}
			}()
		}
	}()
	return d
}

// SetHost gives a name outside the cluster its addresses in the cluster's DNS, for a second at a time.
func (k *Kubelet) SetHost(name string, ips ...netip.Addr) { k.dns.outside.Store(name, ips) }

func searchDomains(namespace string) []string {
	return []string{namespace + ".svc.cluster.local", "svc.cluster.local", "cluster.local"}
}

func (d *clusterDNS) resolvConf(namespace string) string {
	return fmt.Sprintf("nameserver %s\nsearch %s\noptions ndots:5\n", d.ip, strings.Join(searchDomains(namespace), " "))
}

// resolve gives what a resolver inside the pod would.
func (p *RunningPod) resolve(host string) []netip.Addr {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}
	}
	if host == "localhost" {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()}
	}
	for _, domain := range append(searchDomains(p.Namespace), "") {
		if ips := p.kubelet.dns.lookUp(host + "." + domain); len(ips) > 0 {
			return ips
		}
	}
	return nil
}

func (d *clusterDNS) answer(query []byte) ([]byte, error) {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		return nil, err
	}
	m.Response, m.Authoritative, m.RecursionAvailable, m.Additionals, m.RCode = true, true, true, nil, dnsmessage.RCodeNameError
	for _, question := range m.Questions {
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 1}
		for _, ip := range d.lookUp(question.Name.String()) {
			m.RCode = dnsmessage.RCodeSuccess
			switch {
			case question.Type == dnsmessage.TypeA && ip.Is4():
				m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: ip.As4()}})
			case question.Type == dnsmessage.TypeAAAA && ip.Is6():
				m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: ip.As16()}})
			}
		}
	}
	return m.Pack()
}

// lookUp knows SERVICE.NAMESPACE.svc.cluster.local, with a pod's hostname before it if the Service is headless.
func (d *clusterDNS) lookUp(name string) []netip.Addr {
	name = strings.ToLower(strings.TrimRight(name, "."))
	if ips, ok := d.outside.Load(name); ok {
		return ips.([]netip.Addr)
	}
	name, inCluster := strings.CutSuffix(name, ".svc.cluster.local")
	parts := strings.Split(name, ".")
	if len(parts) == 2 {
		parts = append([]string{""}, parts...)
	}
	var service corev1.Service
	if !inCluster || len(parts) != 3 || d.cluster.do(http.MethodGet, "/api/v1/namespaces/"+parts[2]+"/services/"+parts[1], nil, &service) != nil {
		return nil
	}
	switch hostname := parts[0]; {
	case service.Spec.ClusterIP == corev1.ClusterIPNone:
		return d.readyPods(service, hostname)
	case hostname != "":
		return nil
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return d.lookUp(service.Spec.ExternalName)
	}
	var ips []netip.Addr
	for _, ip := range service.Spec.ClusterIPs {
		ips = append(ips, netip.MustParseAddr(ip))
	}
	return ips
}

// readyPods returns the addresses of a Service's pods with a hostname, or of all for "".
func (d *clusterDNS) readyPods(service corev1.Service, hostname string) (ips []netip.Addr) {
	stored, _ := d.cluster.storedSlices(service) // While the API server is down, there are none.
	for _, slice := range stored {
		for _, e := range slice.Endpoints {
			if (e.Conditions.Ready == nil || *e.Conditions.Ready) && (hostname == "" || e.Hostname != nil && *e.Hostname == hostname) {
				ips = append(ips, netip.MustParseAddr(e.Addresses[0]))
			}
		}
	}
	return ips
}
