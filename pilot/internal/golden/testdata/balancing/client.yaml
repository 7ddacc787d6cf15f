namespace: shop
dials: ["echo:80"]
