//! Real projects, and the scenarios that users of other tools have reported.

mod corpus {
    use std::path::PathBuf;

    use crate::support::{Cluster, TestApp, WINDLASS};

    fn corpus() -> PathBuf {
        std::env::var_os("WINDLASS_CORPUS").expect("WINDLASS_CORPUS is not set").into()
    }

    #[test]
    #[ignore = "needs WINDLASS_CORPUS"]
    fn real_projects_go_on_in_one_apply_and_come_off_again() {
        let app = TestApp::without_namespace(Cluster::private());
        for (project, flags) in [
            ("microservices-demo/kustomize", "-n shop"),
            ("argo-cd/manifests/cluster-install", "-n argocd"),
            // Its aggregated API has nothing behind it on a simulated node.
            ("kube-prometheus", "-n monitoring --no-wait"),
        ] {
            app.manifests(
                &app.program("kustomize").arg("build").arg(corpus().join("apps").join(project)).succeeds().stdout,
            );
            app.windlass("apply manifests --app $APP --yes").args(flags).succeeds();
            app.windlass("plan manifests --app $APP --exit-code").args(flags).succeeds();
            app.windlass("delete $APP --yes").args(flags).succeeds();
            let kinds = "deployments,statefulsets,daemonsets,services,configmaps,secrets,clusterroles,rolebindings,crds,apiservices";
            assert_eq!(app.names_of(&format!("{kinds} -A -l windlass.dev/app")), [""; 0], "{project}");
            assert_eq!(app.names_of("configmaps,secrets,leases -A -l windlass.dev/record"), [""; 0], "{project}");
        }
    }

    #[test]
    #[ignore = "needs WINDLASS_CORPUS"]
    fn the_scenarios_pass() {
        let app = TestApp::without_namespace(Cluster::private());
        let scenarios = std::fs::read_dir(corpus().join("scenarios")).unwrap().map(|entry| entry.unwrap().path());
        let check = app.program(corpus().join("../tools/check-scenarios").to_str().unwrap()).arg(WINDLASS);
        scenarios.fold(check, |check, scenario| check.arg(scenario)).succeeds().stdout_has(" 0 failed");
    }
}
