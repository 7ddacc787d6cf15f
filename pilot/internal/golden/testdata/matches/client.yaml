namespace: shop
labels: {app: front}
dials: ["echo:80", "echo.shop.svc.cluster.local:80"]
