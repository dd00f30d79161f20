//! In-cluster configuration. Its files have a fixed path, so each command gets a `/var/run` of its own.

use std::fs;

use serde_json::json;

use super::Client;
use crate::support::{Run, WINDLASS};

const AS_IN_A_POD: &str = r#"mount -t tmpfs tmpfs /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
    cp -r serviceaccount /var/run/secrets/kubernetes.io/ && exec "$@""#;

fn apply_in_pod(client: &Client) -> Run {
    let port = client.app.cluster().sandbox().server().rsplit(':').next().unwrap();
    let run = client.app.program("unshare").args("--user --map-root-user --mount sh -c").arg(AS_IN_A_POD).arg("sh");
    let run =
        run.without_env("KUBECONFIG").env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", port);
    run.arg(WINDLASS).args("apply manifests --yes --app").arg(&client.app.name)
}

#[test]
#[ignore = "needs unshare --user --mount"]
fn in_a_pod_its_service_account_is_used_unless_there_is_a_kubeconfig() {
    let client = Client::new();
    let authority = fs::read_to_string(client.app.cluster().sandbox().dir().join("pki/ca.crt")).unwrap();
    client.app.write("serviceaccount/ca.crt", &authority);
    client.app.write("serviceaccount/token", &client.account_token());
    client.app.write("serviceaccount/namespace", "$APP");

    apply_in_pod(&client).args("--as frank").fails().stderr_has("frank");
    apply_in_pod(&client).args("--context production").fails().stderr_has("production");
    client.app.write("broken", "clusters: [");
    apply_in_pod(&client).env("KUBECONFIG", "broken").fails().stderr_has("broken");
    assert_eq!(client.app.try_get("configmap/flags"), None);

    apply_in_pod(&client).succeeds();
    assert_eq!(client.app.get("configmap/flags")["data"]["a"], "b");

    client.app.write(".kube/config", "{current-context: a, contexts: [{name: a, context: {namespace: $APP}}]}");
    apply_in_pod(&client).env("POD_NAMESPACE", "other").succeeds().says("No changes");

    client.configure(&client.cluster, &json!({"token": "wrong"}));
    apply_in_pod(&client).fails().stderr_has("credentials");
}
