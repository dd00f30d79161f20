//! Takes the hook that a forge calls after a push.
//!
//! Invariant: a hook means only "fetch now". Its body is never parsed, so a forged or repeated one costs a fetch.

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::StreamExt;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

/// GitHub sends no more than this.
const LONGEST_BODY: usize = 25 << 20;
/// The headers that hold the body's HMAC in hex, each with what stands before that.
const SIGNATURES: [(&str, &str); 3] =
    [("x-hub-signature-256", "sha256="), ("x-gitea-signature", ""), ("x-signature", "sha256=")];

/// Every path takes a hook, and calls `on_push`. With a `secret`, the hook has to prove that it knows that.
pub(crate) fn routes(secret: Option<String>, on_push: impl Fn() + Clone + Send + Sync + 'static) -> Router {
    let receive = move |headers: HeaderMap, body: Body| async move {
        let too_long = (StatusCode::PAYLOAD_TOO_LARGE, "the body is longer than 25 MiB\n");
        if body.size_hint().lower() > LONGEST_BODY as u64 {
            return too_long;
        }
        let mut proof = secret.as_deref().map(|secret| Proof::expected(secret, &headers));
        // The body is hashed as it comes, so that nobody can make the agent hold it.
        let (mut chunks, mut length) = (body.into_data_stream(), 0);
        while let Some(chunk) = chunks.next().await {
            let Ok(chunk) = chunk else { return (StatusCode::BAD_REQUEST, "the body is cut short\n") };
            length += chunk.len();
            if length > LONGEST_BODY {
                return too_long;
            }
            if let Some(Proof::Signature { mac, .. }) = &mut proof {
                mac.update(&chunk);
            }
        }
        if !proof.is_none_or(Proof::holds) {
            return (StatusCode::UNAUTHORIZED, "the signature or token is missing or wrong\n");
        }
        on_push();
        (StatusCode::OK, "fetching\n")
    };
    Router::new().fallback_service(post(receive))
}

/// How a hook shows that it knows the secret.
enum Proof {
    /// The headers alone have decided.
    Decided(bool),
    /// The body's HMAC has to be one of these.
    Signature { mac: Box<Hmac<Sha256>>, claimed: Vec<Vec<u8>> },
}

impl Proof {
    fn expected(secret: &str, headers: &HeaderMap) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).filter(|it| !it.is_empty());
        let signature = |key: &[u8], start: String, claimed| match Hmac::new_from_slice(key) {
            Ok(mac) => Self::Signature { mac: Box::new(Mac::chain_update(mac, start)), claimed },
            Err(_) => Self::Decided(false),
        };
        // GitLab's signing tokens follow the scheme of Standard Webhooks.
        if let Some(key) = secret.strip_prefix("whsec_").and_then(|key| STANDARD.decode(key).ok())
            && let [Some(id), Some(time), Some(all)] =
                ["webhook-id", "webhook-timestamp", "webhook-signature"].map(header)
        {
            let claimed = all.split(' ').filter_map(|one| STANDARD.decode(one.strip_prefix("v1,")?).ok());
            return signature(&key, format!("{id}.{time}."), claimed.collect());
        }
        if let Some(token) = header("x-gitlab-token") {
            return Self::Decided(token.as_bytes().ct_eq(secret.as_bytes()).into());
        }
        let claimed =
            SIGNATURES.iter().filter_map(|(name, start)| hex::decode(header(name)?.strip_prefix(start)?).ok());
        signature(secret.as_bytes(), String::new(), claimed.collect())
    }

    fn holds(self) -> bool {
        match self {
            Self::Decided(holds) => holds,
            Self::Signature { mac, claimed } => claimed.iter().any(|tag| (*mac).clone().verify_slice(tag).is_ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_forge_proves_the_secret_in_its_own_way() {
        let hmac = |key: &[u8], text: &str| {
            Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes()
        };
        let (right, wrong) = (hex::encode(hmac(b"s3cret", "{}")), hex::encode(hmac(b"other", "{}")));
        let signed = format!("v1,AAAA v1,{}", STANDARD.encode(hmac(b"key", "7.100.{}")));
        let standard =
            |id| vec![("webhook-id", id), ("webhook-timestamp", "100".into()), ("webhook-signature", signed.clone())];
        for (secret, headers, want) in [
            ("s3cret", vec![("x-hub-signature-256", format!("sha256={right}"))], true),
            ("s3cret", vec![("x-hub-signature-256", format!("sha256={wrong}"))], false),
            ("s3cret", vec![("x-hub-signature-256", format!("sha256={}", &right[..2]))], false),
            ("s3cret", vec![("x-gitea-signature", right.clone())], true),
            ("s3cret", vec![("x-gitea-signature", String::new()), ("x-hub-signature-256", "sha256=".into())], false),
            ("s3cret", vec![("x-signature", format!("sha256={right}"))], true),
            ("s3cret", vec![("x-gitlab-token", "s3cret".into())], true),
            ("s3cret", vec![("x-gitlab-token", "s3cre".into())], false),
            ("s3cret", vec![], false),
            ("whsec_a2V5", standard("7".into()), true),
            ("whsec_a2V5", standard("8".into()), false),
        ] {
            let map = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            let mut proof = Proof::expected(secret, &map);
            if let Proof::Signature { mac, .. } = &mut proof {
                mac.update(b"{}");
            }
            assert_eq!(proof.holds(), want, "{headers:?}");
        }
    }
}
