# Prometheus alert rules for pilotd. They expect a scrape job whose name contains "pilotd" or "istiod".
groups:
- name: pilotd
  rules:
  - alert: PilotdDown
    expr: absent(up{job=~".*(pilotd|istiod).*"} == 1)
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
  - alert: PilotdRootExpiring
    expr: citadel_server_root_cert_expiry_timestamp > 0 and citadel_server_root_cert_expiry_timestamp - time() < 30 * 86400
    labels: {severity: critical}
    annotations:
      summary: The mesh's root certificate expires within 30 days, and pilotd does not renew it.
