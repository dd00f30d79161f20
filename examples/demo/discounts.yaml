# A custom kind and its first instance go on in the same apply.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: discounts.bookshop.example
spec:
  group: bookshop.example
  scope: Namespaced
  names: {kind: Discount, plural: discounts}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                percent: {type: integer, minimum: 1, maximum: 100}
---
apiVersion: bookshop.example/v1
kind: Discount
metadata:
  name: students
spec:
  percent: 10
