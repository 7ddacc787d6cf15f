namespace: shop
labels: {app: echo}
dials: ["echo:80", "echo:81", "api.example.com:443", "bank.example.com:443"]
listens: ["0.0.0.0:80", "[::]:81"]
