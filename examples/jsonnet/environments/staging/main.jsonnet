// windlass apply examples/jsonnet/environments/staging --app shop -n shop-staging --tla-str tag=1.28-alpine
local web = import 'web.libsonnet';

function(tag='1.27-alpine') {
  shop: web.new('shop', 'nginx:' + tag),
}
