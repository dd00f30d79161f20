// windlass apply examples/jsonnet/environments/production --app shop -n shop-production
local web = import 'web.libsonnet';

{
  shop: web.new('shop', 'nginx:1.27-alpine') { replicas: 3 },
}
