ipFamily: ipv6
clusters:
- {name: pilotd-east, network: flat, workers: 1}
- {name: pilotd-west, network: flat}
