namespace: shop
labels: {app: edge}
gateway: true
