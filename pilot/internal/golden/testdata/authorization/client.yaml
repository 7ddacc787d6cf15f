namespace: shop
labels: {app: echo}
listens: ["0.0.0.0:80"]
