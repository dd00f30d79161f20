//! Plans, diffs and manifests as lines, in pages of a bounded size.

use std::borrow::Cow;
use std::ops::Range;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use windlass_manifest::{Node, ObjectId};
use windlass_plan::PlanDocument;
use windlass_words::diff::{Side, unified};
use windlass_words::{Detail, plan, printable};

use super::paging;
use crate::visit::Visit;

const PAGE_BYTES: usize = 180_000;
/// A longer line goes on in the next, so that no page can outgrow its size and nothing is left out.
const LONGEST_LINE: usize = 8000;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing(Vec<(Cow<'static, str>, String)>);

impl Listing {
    /// Adds a line. `class` is one of the stylesheet's.
    pub fn push(&mut self, class: &'static str, text: &str) {
        let text = printable(text);
        let mut text = text.as_str();
        while let Some((end, _)) = text.char_indices().nth(LONGEST_LINE) {
            self.0.push((class.into(), text[..end].into()));
            text = &text[end..];
        }
        self.0.push((class.into(), text.into()));
    }

    pub fn push_plan(&mut self, document: &PlanDocument, detail: Detail) {
        for line in plan::lines(document, detail) {
            let class = match line.sign {
                _ if line.depth == 0 => "wave",
                _ if line.is_quiet => "aside",
                '+' => "added",
                '-' => "removed",
                '~' | '>' if line.depth == 1 => "changed",
                '!' | '?' => "risky",
                _ => "same",
            };
            let sign = if line.depth == 0 { String::new() } else { format!("{} ", line.sign) };
            self.push(class, &format!("{}{sign}{}", "    ".repeat(line.depth.saturating_sub(1)), line.text));
        }
    }

    /// Adds the difference between an object's old and new version under `title`, and says whether there is any.
    pub fn push_diff(&mut self, title: &str, id: &ObjectId, versions: [&Option<Node>; 2]) -> bool {
        let [old, new] = versions.map(|object| Side { directory: String::new(), object });
        let diff = unified(id, &old, &new);
        if !diff.is_empty() {
            self.push("title", title);
        }
        // The first two lines name files.
        for line in diff.lines().skip(2) {
            let class = match line.as_bytes().first() {
                Some(b'+') => "added",
                Some(b'-') => "removed",
                Some(b'@') => "aside",
                _ => "same",
            };
            self.push(class, line);
        }
        !diff.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn pages(&self) -> Vec<Range<usize>> {
        let (mut pages, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (index, (class, text)) in self.0.iter().enumerate() {
            let size = line(class, text).into_string().len();
            if bytes + size > PAGE_BYTES {
                pages.push(start..index);
                (start, bytes) = (index, 0);
            }
            bytes += size;
        }
        pages.push(start..self.0.len());
        pages
    }

    pub fn show(&self, visit: &Visit) -> Markup {
        let pages = self.pages();
        let page = paging::asked(visit).min(pages.len() - 1);
        html! {
            @if !self.is_empty() {
                div.listing { @for (class, text) in &self.0[pages[page].clone()] { (line(class, text)) } }
            }
            (paging::links(visit, page, pages.len()))
        }
    }
}

fn line(class: &str, text: &str) -> Markup {
    html! { @if class == "title" { h3 { (text) } } @else { div class=(class) { (text) } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_hold_every_character_and_none_outgrows_its_size() {
        let text = "\"é<".repeat(100_000);
        let mut listing = Listing::default();
        listing.push("same", &text);
        let pages = listing.pages();
        let lines = |page: &Range<usize>| listing.0[page.clone()].iter();
        assert_eq!(String::from_iter(pages.iter().flat_map(lines).map(|(_, text)| text.as_str())), text);
        for page in &pages {
            assert!(
                lines(page).map(|(class, text)| line(class, text).into_string().len()).sum::<usize>() <= PAGE_BYTES
            );
        }
    }
}
