//! What could lock an app out: its own webhooks, admission, a quota on Secrets, and the loss of its record.

mod admission;
mod quota;
mod recovery;
mod webhooks;
