apiVersion: apps/v1
kind: Deployment
metadata:
  name: mailer
spec:
  replicas: 1
  selector:
    matchLabels: {app: mailer}
  template:
    metadata:
      labels: {app: mailer}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  reading the queue outgoing-mail
          INFO  sent 12 order confirmations
    spec:
      containers:
      - name: mailer
        image: registry.example/shop/mailer:0.9.7
