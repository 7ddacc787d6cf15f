namespace: shop
locality: eu/a
dials: ["near.example.com:80", "spread.example.com:80", "names.example.com:80"]
