ipFamily: dual
clusters:
- {name: pilotd-east, network: east}
- {name: pilotd-west, network: west}
