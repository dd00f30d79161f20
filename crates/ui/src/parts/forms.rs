//! The frames of forms.

use maud::{Markup, html};

use crate::address::Address;
use crate::guard::FORM_KEY;
use crate::visit::Visit;

pub(crate) fn action(visit: &Visit, to: &Address, fields: Markup) -> Markup {
    html! {
        form.action method="post" action=(to) {
            input type="hidden" name=(FORM_KEY) value=(visit.visitor.form_key);
            (fields)
        }
    }
}

/// A form whose fields end up in the address. It keeps the query of `to`.
pub(crate) fn filter(to: &Address, fields: Markup) -> Markup {
    html! {
        form.filter method="get" action=(to.path()) {
            @for (name, value) in to.query() { input type="hidden" name=(name) value=(value); }
            (fields)
        }
    }
}

pub(crate) fn search(visit: &Visit, label: &str) -> Markup {
    html! {
        input #search type="search" name="q" value=(visit.query.text("q")) placeholder=(label) aria-label=(label)
            autocomplete="off" aria-keyshortcuts="/";
    }
}

/// A choice among `options`, each a value and its label.
pub(crate) fn select(
    name: &str,
    label: &str,
    chosen: &str,
    options: impl IntoIterator<Item = (String, String)>,
) -> Markup {
    html! {
        select name=(name) aria-label=(label) {
            @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } }
        }
    }
}
