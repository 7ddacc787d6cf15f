namespace: shop
dials: ["echo:80", "pay.bank:80", "vault.bank:80", "stock.depot:80"]
