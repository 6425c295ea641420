//! Trusting the servers that the host trusts, and handing certificates to Java.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore};

use crate::BoxError;

/// The reader that rustls brings decodes in constant time, as keys need, which a start would feel.
fn parse(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    let text = String::from_utf8_lossy(pem);
    let bodies =
        text.split("-----BEGIN CERTIFICATE-----").skip(1).filter_map(|it| it.split_once('-'));
    let decoded = bodies
        .flat_map(|(body, _)| STANDARD.decode(String::from_iter(body.lines().map(str::trim))));
    decoded.map(CertificateDer::from).collect()
}

/// For a client that trusts the certificates in `pem` and, on macOS, those in the Keychain.
pub(crate) fn client_config(pem: &[u8]) -> Result<ClientConfig, BoxError> {
    let mut trusted = parse(pem);
    if cfg!(target_os = "macos") {
        trusted.extend(rustls_native_certs::load_native_certs().certs);
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), crate::provider());
    Ok(ClientConfig::builder_with_provider(crate::provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chains: chains.build()?, trusted }))
        .with_no_client_auth())
}

/// As OpenSSL does, it also takes a server's certificate that is itself a trusted root. That is
/// what `openssl req -x509` makes.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(own, intermediates, name, ocsp, now) {
            // webpki has checked its dates by then.
            Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                if matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                if !self.trusted.contains(own) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

/// The certificates in `pem` as a JKS file, with Java's usual password.
pub fn java_trust_store(pem: &[u8]) -> Vec<u8> {
    const MAGIC_AND_VERSION: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
    const TRUSTED_CERTIFICATE: [u8; 4] = 2u32.to_be_bytes();
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let certificates = parse(pem);
    // The file ends in a digest of these and of all that follows.
    let mut store: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    store.extend(b"Mighty Aphrodite");
    let start = store.len();
    store.extend([MAGIC_AND_VERSION, &(certificates.len() as u32).to_be_bytes()].concat());
    for (index, der) in certificates.iter().enumerate() {
        let (alias, time, length) = (text(&index.to_string()), [0; 8], der.len() as u32);
        for field in
            [&TRUSTED_CERTIFICATE[..], &alias, &time, &text("X.509"), &length.to_be_bytes(), der]
        {
            store.extend_from_slice(field);
        }
    }
    [&store[start..], digest(&SHA1_FOR_LEGACY_USE_ONLY, &store).as_ref()].concat()
}
