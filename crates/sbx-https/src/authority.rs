//! The run's own certificate authority, whose key is never written anywhere.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use sbx_policy::egress::Host;
use sbx_policy::{Error, ErrorKind};

use crate::BoxError;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A certificate authority that only one sandbox trusts.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    /// One with a new key.
    pub fn new() -> Result<Self, Error> {
        Self::generate().map_err(|cause| {
            let message = format!("cannot make the run's certificate: {cause}");
            Error::new(ErrorKind::Setup, message, "check this host's clock and random numbers")
        })
    }

    fn generate() -> Result<Self, BoxError> {
        let mut params = params(Vec::new(), "sbx, for one run", 3650)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        let text = STANDARD.encode(params.self_signed(&key)?.der());
        let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        let lines = lines.join("\n");
        let certificate =
            format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n");
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    /// Its certificate, as PEM.
    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// How to appear as `host`, speaking the ALPN `protocol`.
    pub(crate) fn server_config(
        &self,
        host: &Host,
        protocol: Option<&[u8]>,
    ) -> Result<Arc<ServerConfig>, BoxError> {
        let mut params = params(vec![unbracketed(host)], "sbx", 365)?;
        // Python 3.13 insists on the first, and macOS on the second.
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let mut config = ServerConfig::builder_with_provider(crate::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols.extend(protocol.map(Vec::from));
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

pub(crate) fn unbracketed(host: &Host) -> String {
    host.to_string().trim_matches(['[', ']']).into()
}

fn params(names: Vec<String>, subject: &str, days: u32) -> Result<CertificateParams, BoxError> {
    let mut params = CertificateParams::new(names)?;
    let now = rcgen::date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed()?;
    (params.not_before, params.not_after) = (now - DAY, now + DAY * days);
    params.distinguished_name.push(DnType::CommonName, subject);
    Ok(params)
}
