ipFamily: ipv6
clusters:
- {name: pilotd-east, network: east}
- {name: pilotd-west, network: west}
