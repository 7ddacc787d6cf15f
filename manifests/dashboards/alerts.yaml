# Prometheus alert rules for pilotd.
groups:
- name: pilotd
  rules:
  - alert: PilotdDown
    # Only pilotd has this metric, whatever job scrapes it, and a failed scrape ends it.
    expr: absent(pilotd_encoded_resources)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No pilotd replica answers. Clients keep their last endpoints, and new ones get none.
  - alert: PilotdClusterStale
    expr: pilotd_cluster_staleness_seconds > 60
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The endpoints of cluster {{ $labels.cluster }} are {{ $value | humanizeDuration }} old. "pilotd status" has the cause.
  - alert: PilotdEtcdStale
    expr: pilotd_etcd_staleness_seconds > 60
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The endpoints from etcd are {{ $value | humanizeDuration }} old. "pilotd status" has the cause.
  - alert: PilotdConfigDirStale
    expr: pilotd_config_dir_staleness_seconds > 60
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: The config folder has been unreadable for {{ $value | humanizeDuration }}. "pilotd status" has the cause.
  - alert: PilotdClusterRotationStuck
    expr: pilotd_cluster_rotating == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Cluster {{ $labels.cluster }} is still read with its previous credential. "pilotd status" has the cause.
  - alert: PilotdClientsReject
    expr: sum by (type) (increase(pilot_total_xds_rejects[10m])) > 0
    labels: {severity: warning}
    annotations:
      summary: Clients reject {{ $labels.type }} responses. "pilotd status" has their messages.
  - alert: PilotdInternalErrors
    expr: increase(pilot_total_xds_internal_errors[10m]) > 0
    labels: {severity: warning}
    annotations:
      summary: A resource could not be built, so its clients keep an older one. The log has the cause.
  - alert: PilotdSlowToConverge
    expr: histogram_quantile(0.99, sum by (le) (rate(pilotd_change_to_ack_seconds_bucket[5m]))) > 2
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: One change in a hundred takes over {{ $value | humanizeDuration }} to reach a client.
  - alert: PilotdConfigRefused
    expr: max(pilotd_findings{severity="error"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Some config is refused, or makes calls fail. "pilotd status" lists it.
  - alert: PilotdMissingDestination
    expr: max(pilotd_findings_by_code{code="MissingDestination"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A route leads to a host, port, subset or delegate that does not exist. "pilotd status" names it.
  - alert: PilotdNoEndpoints
    expr: max(pilotd_findings_by_code{code="NoEndpoints"}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: A route leads to a subset or port without endpoints. "pilotd status" names it.
  - alert: PilotdUnknownTargetPort
    expr: max(pilotd_findings_by_code{code="UnknownTargetPort"}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: A Service's targetPort names no container port. "pilotd status" names it.
  - alert: PilotdTLSMismatch
    expr: max(pilotd_findings_by_code{code="TLSMismatch"}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Clients and servers disagree on TLS. "pilotd status" names it.
  - alert: PilotdRootMismatch
    expr: max(pilotd_findings_by_code{code="RootMismatch"}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Parts of the mesh have different roots of trust. "pilotd status" names it.
  - alert: PilotdSelectorMatchesNothing
    expr: max(pilotd_findings_by_code{code="SelectorMatchesNothing"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A selector matches no workload. "pilotd status" names it.
  - alert: PilotdRuleMatchesNothing
    expr: max(pilotd_findings_by_code{code="RuleMatchesNothing"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A policy names an identity or port that no workload has. "pilotd status" names it.
  - alert: PilotdPolicyNotEnforced
    expr: max(pilotd_findings_by_code{code="PolicyNotEnforced"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: An AuthorizationPolicy selects only pods that cannot enforce it. "pilotd status" names it.
  - alert: PilotdCredentialExpiring
    expr: max(pilotd_findings_by_code{code="CredentialExpiring"}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The CA, or a remote cluster's credential, is about to expire. "pilotd status" names it.
  - alert: PilotdRootExpiring
    expr: citadel_server_root_cert_expiry_timestamp > 0 and citadel_server_root_cert_expiry_timestamp - time() < 30 * 86400
    labels: {severity: critical}
    annotations:
      summary: The mesh's root certificate expires within 30 days. Replace it with "pilotd ca rotate".
  - alert: PilotdCertificateExpiring
    # An outside CA's certificate for pilotd may live for only an hour.
    expr: >-
      min by (role, key) (pilotd_certificate_expiry_timestamp_seconds{role!="serving"}) - time() < 14 * 86400
      or min by (role, key) (pilotd_certificate_expiry_timestamp_seconds{role="serving"}) - time() < 600
    labels: {severity: warning}
    annotations:
      summary: A certificate in the role "{{ $labels.role }}" expires in {{ $value | humanizeDuration }}. "pilotd status" names it.
  - alert: PilotdWorkloadCertificateOverdue
    expr: sum(pilotd_workload_certificates_overdue) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: An agent has not renewed its certificate in time. "pilotd status" names the first to expire.
