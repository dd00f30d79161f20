# windlass apply examples/helm/guestbook --values examples/helm/production.yaml --app guestbook
replicas: 3
