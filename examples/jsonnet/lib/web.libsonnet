// A Deployment and its Service.
{
  new(name, image):: {
    local web = self,
    local labels = { 'app.kubernetes.io/name': name },
    replicas:: 1,

    deployment: {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: name },
      spec: {
        replicas: web.replicas,
        selector: { matchLabels: labels },
        template: {
          metadata: { labels: labels },
          spec: { containers: [{ name: name, image: image }] },
        },
      },
    },

    service: {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: name },
      spec: { selector: labels, ports: [{ port: 80 }] },
    },
  },
}
