--- # *ir.BackendPolicy
Source: 'config.yaml:32: DestinationRule shop/api'
Host: api.example.com
Policy: {TLS: {Mode: SIMPLE, CAFile: /etc/roots.pem, CRLFile: /etc/crl.pem}}
--- # *ir.BackendPolicy
Source: 'config.yaml:40: DestinationRule shop/bank'
Host: bank.example.com
Policy:
  TLS:
    Mode: MUTUAL
    SNI: pay.example.com
    SubjectAltNames: [pay.example.com]
    Credential: bank
--- # *ir.Mesh
{Source: 'mesh.yaml: MeshConfig', TrustDomains: [example.com, old.example.com]}
--- # *ir.PeerAuthentication
{Source: 'config.yaml:12: PeerAuthentication istio-system/mesh', Mode: STRICT}
--- # *ir.PeerAuthentication
Source: 'config.yaml:17: PeerAuthentication shop/echo'
Selector: app=echo
Ports: {"81": PERMISSIVE}
