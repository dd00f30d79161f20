# A shop's fleet, as `windlass demo --ui` first releases it. Each target is a namespace of the current cluster; in a real
# fleet it would name a context too.
apiVersion: windlass.dev/v1
kind: Project
metadata:
  name: shop
apps:
- name: storefront
  source: storefront
  targets:
  - {name: staging, namespace: staging, stage: 1}
  - {name: production-eu, namespace: production-eu, stage: 2}
  - {name: production-us, namespace: production-us, stage: 3}
- name: catalog
  source: catalog
  targets:
  - {name: staging, namespace: staging, stage: 1}
  - {name: production-eu, namespace: production-eu, stage: 2}
  - {name: production-us, namespace: production-us, stage: 3}
- name: search
  source: search
  targets:
  - {name: staging, namespace: staging, stage: 1}
  - {name: production-eu, namespace: production-eu, stage: 2}
  - {name: production-us, namespace: production-us, stage: 3}
- name: checkout
  source: checkout
  targets:
  - {name: staging, namespace: staging, stage: 1}
  - {name: production-eu, namespace: production-eu, stage: 2, sources: [checkout, checkout-canary]}
- name: mailer
  source: mailer
  targets:
  - {name: staging, namespace: staging, stage: 1}
  - {name: production-eu, namespace: production-eu, stage: 2}
  - {name: production-us, namespace: production-us, stage: 3}
- name: reviews
  source: reviews
  targets:
  - {name: staging, namespace: staging, stage: 1}
- name: sales-tax
  source: sales-tax
  targets:
  - {name: production-us, namespace: production-us, stage: 3}
