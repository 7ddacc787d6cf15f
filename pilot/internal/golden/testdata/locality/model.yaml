--- # *ir.BackendPolicy
Source: 'config.yaml:15: DestinationRule shop/spread'
Host: spread.example.com
Policy:
  LoadBalancer:
    Locality:
      Distribute: [{From: eu/*, To: [{Pattern: eu/*, Percent: 80}, {Pattern: us/*, Percent: 20}]}]
--- # *ir.Mesh
Source: 'mesh.yaml: MeshConfig'
TrustDomains: [cluster.local]
Locality: {Failover: [{From: eu, To: us}]}
