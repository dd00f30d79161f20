//! Long lists come in pages, whose number is in the address.

use std::ops::Range;

use maud::{Markup, html};

use crate::visit::Visit;

/// The page that was asked for, counted from 0.
pub(crate) fn asked(visit: &Visit) -> usize {
    visit.query.number("page").map_or(0, |page| page.clamp(1, u32::MAX.into()) as usize - 1)
}

/// The items on the page that was asked for, or on the last one if there are fewer by now, and the links to the others.
pub(crate) fn of(visit: &Visit, total: usize, size: usize) -> (Range<usize>, Markup) {
    let pages = total.div_ceil(size).max(1);
    let page = asked(visit).min(pages - 1);
    (page * size..total.min((page + 1) * size), links(visit, page, pages))
}

pub(crate) fn links(visit: &Visit, page: usize, pages: usize) -> Markup {
    let to = |number: usize| if number == 1 { visit.here.without("page") } else { visit.here.with("page", number) };
    html! {
        @if pages > 1 {
            nav.pages aria-label="Pages" {
                @if page > 0 { a.button rel="prev" href=(to(page)) { "Previous" } }
                span { "Page " (page + 1) " of " (pages) }
                @if page + 1 < pages { a.button rel="next" href=(to(page + 2)) { "Next" } }
            }
        }
    }
}
