localityLbSetting:
  failover: [{from: eu, to: us}]
