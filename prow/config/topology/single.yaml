ipFamily: ipv4
clusters:
- {name: pilotd, network: flat}
