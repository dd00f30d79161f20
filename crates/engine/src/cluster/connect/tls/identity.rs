//! A client certificate and its key. It is for the server to judge the certificate, so one of any version is sent.

use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;

use super::super::encoding;
use super::{certificates, limits, parse};

/// Both parts are PEM.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

impl Identity {
    pub fn load(&self) -> Result<CertifiedKey, String> {
        let chain = certificates(&self.chain);
        let own = chain.first().and_then(parse).ok_or("its client certificate is not a PEM certificate")?;
        if let Some(key) = limits::unsupported_key(&own) {
            return Err(format!("its client certificate has {key}"));
        }
        let block = encoding::pem_blocks(&self.key).into_iter().find(|block| block.label.ends_with("PRIVATE KEY"));
        let block = block.ok_or("its client key is not a PEM private key")?;
        if block.is_encrypted {
            return Err("its client key is encrypted, and there is no way to give the passphrase".into());
        }
        // The format is told from the content, since tools mislabel it.
        let key = PrivateKeyDer::try_from(block.der).ok().and_then(|der| any_supported_type(&der).ok());
        let key = key.ok_or_else(|| limits::unusable_private_key(&own))?;
        if key.public_key().is_some_and(|public| public.as_ref() != own.public_key().raw) {
            return Err("its client key does not belong to its client certificate".into());
        }
        Ok(CertifiedKey::new(chain.clone(), key))
    }
}
