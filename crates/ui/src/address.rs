//! Links within the page. None can lead to another host.

use std::fmt;

use axum::response::Redirect;
use windlass_deploy::fleet::Place;
use windlass_manifest::ObjectId;

use crate::site::Site;
use crate::visit::Fields;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    path: String,
    query: Vec<(String, String)>,
}

impl Address {
    pub fn new(site: &Site, path: &str) -> Self {
        Self { path: format!("{}{path}", site.settings.base_path), query: Vec::new() }
    }

    /// The address of a request. A browser would take two slashes at its start for another host, so they become one.
    pub fn of_request(path: &str, query: &Fields) -> Self {
        Self { path: format!("/{}", path.trim_start_matches(['/', '\\'])), query: query.0.clone() }
    }

    /// One of an app's views, such as `/history`. The names of apps and namespaces need no escaping.
    pub fn of_app(site: &Site, Place { app, context, .. }: &Place, view: &str) -> Self {
        Self::new(site, &format!("/apps/{}/{}{view}", app.namespace, app.name))
            .with("context", context.as_deref().unwrap_or_default())
    }

    /// Sets a field of the query. An empty value removes it.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut address = self.without(name);
        address.query.extend(Some((name.to_owned(), value.to_string())).filter(|(_, value)| !value.is_empty()));
        address
    }

    pub fn with_object(&self, ObjectId { group, kind, namespace, name }: &ObjectId) -> Self {
        self.with("group", group).with("kind", kind).with("namespace", namespace).with("name", name)
    }

    pub fn without(&self, name: &str) -> Self {
        Self { path: self.path.clone(), query: self.query.iter().filter(|(it, _)| it != name).cloned().collect() }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn query(&self) -> &[(String, String)] {
        &self.query
    }

    pub fn redirect(&self) -> Redirect {
        Redirect::to(&self.to_string())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_stays_on_its_host_and_its_fields_stay_values() {
        for path in ["//example.com/a", "/\\example.com/a", "/example.com/a"] {
            assert_eq!(Address::of_request(path, &Fields::default()).to_string(), "/example.com/a");
        }
        let address = Address::of_request("/", &Fields::parse(b"q=a&page=2")).with("q", "x&y=#\"").with("page", "");
        assert_eq!(address.to_string(), "/?q=x%26y%3D%23%22");
    }
}
