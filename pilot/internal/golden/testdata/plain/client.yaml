namespace: shop
dials: [echo, "echo.shop:80", "echo.shop.svc.cluster.local:80", "missing:80"]
listens: ["0.0.0.0:80"]
