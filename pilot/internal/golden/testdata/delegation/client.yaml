namespace: shop
dials: ["front.example.com"]
