//! The page of `windlass ui`. The server writes all HTML, and one small script keeps it up to date.
//!
//! Invariant: `guard` sees every request before it is routed.
//! Invariant: no markup is made from a string, so all text is escaped.
//! Invariant: all that is shown comes from `windlass-deploy`, which has masked it.
//!
//! | module | job |
//! |---|---|
//! | `site` | what all requests share, and following the fleet |
//! | `guard` | checks host, origin and credentials, and sets the headers |
//! | `visitors` | tokens, sessions and the rights of visitors |
//! | `visit` | one request that has passed the guard |
//! | `address` | builds links |
//! | `routes` | every path |
//! | `pages` | one module for each view |
//! | `parts` | markup that several views use |
//! | `offers` | which commands an app is open to, and what each is pinned to |
//! | `actions` | the POSTs |
//! | `checkout` | reads and plans the project |
//! | `planned` | a plan in the words of the page |
//! | `plans`, `runs` | work that outlives its request |
//! | `live` | the streams that tell a page of changes |

mod actions;
mod address;
mod checkout;
mod guard;
mod live;
mod offers;
mod pages;
mod parts;
mod planned;
mod plans;
mod routes;
mod runs;
mod site;
mod visit;
mod visitors;

pub use checkout::{Checkout, PlanRequest};
pub use routes::PATHS;
pub use site::{Entrance, Server, Settings};

type Problems = Vec<windlass_manifest::Diagnostic>;
