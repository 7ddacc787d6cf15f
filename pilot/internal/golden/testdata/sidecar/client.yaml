namespace: shop
labels: {app: web}
sidecarIPs: 10.1.0.9
