host: shop.example.test
database: db-1
login: first-password
