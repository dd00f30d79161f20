apiVersion: v2
name: shop
version: 1.0.0
appVersion: "1"
description: A service with a worker and a database, of which bench/charts makes its copies.
