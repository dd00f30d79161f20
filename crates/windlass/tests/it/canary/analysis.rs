use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{by_alb, deployed, deployments, shop, web, weight};
use crate::fixtures::{Edit, job, secret};

pub fn template(metric: Value) -> Value {
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AnalysisTemplate", "metadata": {"name": "check"},
           "spec": {"metrics": [metric.with("/name", "health")]}})
}

fn check() -> Value {
    json!({"templates": [{"templateName": "check"}]})
}

fn as_a_step() -> Value {
    by_alb(json!([{"setWeight": 50}, {"analysis": check()}]))
}

/// A server on loopback whose JSON answer is a function of the request's head.
pub fn serve(answer: fn(&str) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let body = answer(&head.join("\n")).to_string();
            let _ =
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        }
    });
    address
}

#[test]
fn prometheus_decides_and_neither_no_data_nor_nan_passes() {
    // The query is the value that it gives.
    let address = serve(|head| {
        let query = head.split_once("/api/v1/query?query=").unwrap().1.split(' ').next().unwrap();
        let result = if query == "none" { json!([]) } else { json!([{"value": [0, query]}]) };
        json!({"status": "success", "data": {"resultType": "vector", "result": result}})
    });
    let app = deployed(&[]);
    let release = |query: &str, address: &str| {
        let metric = json!({"provider": {"prometheus": {"address": address, "query": query}}, "interval": "1s",
                            "failureCondition": "result[0] > 0.05", "consecutiveErrorLimit": 0});
        let canary = by_alb(json!([{"setWeight": 50}])).with("/spec/analysis", check());
        app.objects(&shop(web("web:2"), "new", &[canary, template(metric)])).apply().run()
    };
    release("0.5", &address).exits(4).stderr_has("health Failed: measured [0.5]; failure if result[0] > 0.05");
    release("none", &address).exits(4).stderr_has("could not be measured").stderr_has("no data");
    release("0", "http://prometheus.$APP.svc:9090").exits(4).stderr_has("HTTP 404: services \"prometheus\" not found");
    release("NaN", &address).exits(3).stderr_has("inconclusive");
    app.windlass("status $APP -n $APP").succeeds().stdout_has("health Inconclusive: measured [NaN]");
    assert_eq!((weight(&app), app.get("configmap/settings")["data"]["key"].take()), (json!(50), json!("old")));
    release("0.01", &address).exits(0).stderr_has("health Successful: measured [0.01]");
    assert_eq!(deployments(&app), ["web web:2 x2"]);
}

#[test]
fn a_secret_argument_reaches_the_server_and_is_never_shown() {
    let url = serve(|head| json!({"data": {"token": head.split_once("x-token: ").unwrap().1.lines().next()}}));
    let provider =
        json!({"url": url, "jsonPath": "{$.data}", "headers": [{"key": "X-Token", "value": "{{args.token}}"}]});
    let metric = json!({"provider": {"web": provider}, "successCondition": "len(result.token) == 14"});
    let argument = json!([{"name": "token", "valueFrom": {"secretKeyRef": {"name": "theirs", "key": "key"}}}]);
    let canary = by_alb(json!([{"analysis": check()}, {"pause": {}}]));
    let app = deployed(&[]);
    app.kubectl_apply(&secret("theirs", "hunter2hunter2").to_string());
    let others = [canary, template(metric).with("/spec/args", argument)];
    app.objects(&shop(web("web:2"), "old", &others)).apply().run().exits(3).says("Successful").never_says("hunter2");
    app.windlass("status $APP -n $APP -o json").succeeds().stdout_has("***").never_says("hunter2");
}

#[test]
fn a_job_decides_and_is_removed() {
    let app = deployed(&[]);
    let release = |job: Value| {
        let template = template(json!({"provider": {"job": {"spec": job["spec"]}}}));
        app.objects(&shop(web("web:2"), "old", &[as_a_step(), template])).apply().run()
    };
    release(job("x").simulating("exit-code", "1").simulating("log", "checkout is broken"))
        .exits(4)
        .says("checkout is broken");
    release(job("x").simulating("image-pull-error", "unknown")).exits(3).says("cannot pull its image");
    release(job("x")).exits(0).says("completed");
    assert_eq!(app.names_of("jobs,deployments"), ["deployment.apps/web"]);
}
