//! The keys under which `helmTemplate` and `kustomizeBuild` return their objects.

use std::fs;

use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, Map, Node};

use crate::sources::helm::{self, Helm, Template};

/// `format` is a Go template over an object. The default gives keys such as `config_map_grafana`.
pub(super) fn keyed(objects: Vec<Node>, format: Option<&str>, helm: &Helm) -> Result<Node, Diagnostic> {
    let field = |object: &Node, path: &[&str]| object.str_at(path).unwrap_or("<nil>").to_owned();
    let default =
        |object| snake_case(&format!("{}_{}", field(object, &["kind"]), field(object, &["metadata", "name"])));
    let keys: Vec<String> = match format.filter(|format| !format.is_empty()) {
        Some(format) => formatted(&objects, format, helm)?,
        None => objects.iter().map(default).collect(),
    };
    let mut sorted: Vec<&String> = keys.iter().collect();
    sorted.sort();
    if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Diagnostic::error(format!("two objects get the key `{}`", pair[0]))
            .hint("tell them apart with the option nameFormat, for example by .metadata.namespace"));
    }
    Ok(keys.into_iter().zip(objects).collect::<Map>().into())
}

/// helm has the template language and the functions that Tanka has, so a chart of one template does the work.
fn formatted(objects: &[Node], format: &str, helm: &Helm) -> Result<Vec<String>, Diagnostic> {
    let chart = helm::scratch()?;
    let template = [
        r#"{{ define "key" }}"#,
        format,
        r#"{{ end }}keys: [{{ range .Values.objects }}{{ include "key" . | toJson }},{{ end }}]"#,
    ];
    fs::create_dir(chart.path().join("templates"))
        .and_then(|()| fs::write(chart.path().join("templates/nameFormat"), template.concat()))
        .and_then(|()| fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: tanka, version: 1.0.0}"))
        .map_err(helm::no_scratch)?;
    let values = Node::from(Map::from_iter([("objects", objects.to_vec().into())]));
    let template = Template { chart: chart.path().into(), shown_as: Some("nameFormat"), values, ..Template::default() };
    let documents = helm.template(&template, Dialect::Kubectl)?;
    let keys = documents.iter().flat_map(|document| document.items_at(&["keys"])).filter_map(Node::as_str);
    let keys: Vec<String> = keys.map(str::to_owned).collect();
    if keys.len() == objects.len() {
        Ok(keys)
    } else {
        Err(Diagnostic::error("nameFormat must give one key an object"))
    }
}

/// As the template function `snakecase`: `HTTPRoute_k8s-v2` becomes `http_route_k_8s_v2`.
fn snake_case(text: &str) -> String {
    let mut snake = String::new();
    let mut previous = '_';
    let mut word_has_digit = false;
    for (at, character) in text.char_indices() {
        let rest = &text[at + character.len_utf8()..];
        let starts_word = if character.is_uppercase() {
            previous.is_alphanumeric() && (!previous.is_uppercase() || rest.starts_with(char::is_lowercase))
        } else {
            let leads_letters = rest.trim_start_matches(char::is_numeric).starts_with(char::is_lowercase);
            character.is_numeric() && previous.is_alphabetic() && !word_has_digit && leads_letters
        };
        if starts_word {
            snake.push('_');
        }
        let parts_words = matches!(character, '-' | ' ') && !snake.ends_with(['.', ':', '-']);
        snake.extend(if parts_words { '_' } else { character }.to_lowercase());
        word_has_digit = character.is_numeric() || (word_has_digit && character.is_lowercase());
        previous = character;
    }
    snake
}
