//! The certificates that the user's clients trust.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use memchr::memmem;
use sbx_git::small_file;

use crate::User;

/// It adds to the certificates that Node brings.
pub const NODE_CERTIFICATES: &str = "NODE_EXTRA_CA_CERTS";
const CERTIFICATE_FOLDERS: &str = "SSL_CERT_DIR";

/// Each names the one file of certificates that some client trusts.
#[rustfmt::skip]
pub const CERTIFICATE_FILES: &[&str] = &[
    "SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "NPM_CONFIG_CAFILE", "npm_config_cafile",
    "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE", "DENO_CERT", "BUNDLE_SSL_CA_CERT", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CODEX_CA_CERTIFICATE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
];

/// Where Debian, Fedora, SUSE, and Alpine and macOS keep them all.
#[rustfmt::skip]
const SYSTEM_FILES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
];

pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    CERTIFICATE_FILES.iter().copied().chain([NODE_CERTIFICATES, CERTIFICATE_FOLDERS])
}

/// The file `path`, or those in that folder that OpenSSL opens, such as `5ed36f99.0`.
pub(crate) fn files_at(path: &Path) -> Vec<PathBuf> {
    let is_hashed = |file: &PathBuf| file.extension().is_some_and(|it| it.len() == 1);
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|it| it.path()).filter(is_hashed).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Appends the certificates in `file`, and nothing else that it holds.
fn append(file: &Path, pem: &mut Vec<u8>) {
    const END: &[u8] = b"-----END CERTIFICATE-----";
    let (text, mut from) = (small_file::read(file).unwrap_or_default(), 0);
    let begin = memmem::FinderRev::new(b"-----BEGIN CERTIFICATE-----");
    for end in memmem::find_iter(&text, END).map(|at| at + END.len()) {
        if let Some(start) = begin.rfind(&text[from..end]) {
            pem.extend_from_slice(&text[from + start..end]);
            pem.push(b'\n');
        }
        from = end;
    }
}

impl User<'_> {
    /// The files and folders of certificates that the variables name.
    pub(crate) fn certificates(&self) -> BTreeSet<PathBuf> {
        variables().filter_map(|name| self.variable(name)).flat_map(std::env::split_paths).collect()
    }

    /// The system's certificates and those that the variables name, as PEM.
    pub fn trusted_certificates(&self) -> Vec<u8> {
        let system = SYSTEM_FILES.iter().map(PathBuf::from).find(|file| file.exists());
        let mut paths = self.certificates();
        // The system's folder holds the same as its file.
        paths.retain(|path| Some(&**path) != system.as_deref().and_then(Path::parent));
        paths.extend(system);
        let mut pem = Vec::new();
        paths.iter().flat_map(|path| files_at(path)).for_each(|file| append(&file, &mut pem));
        pem
    }

    /// Those that Node trusts besides its own, as PEM.
    pub fn node_certificates(&self) -> Vec<u8> {
        let mut pem = Vec::new();
        self.variable(NODE_CERTIFICATES)
            .into_iter()
            .for_each(|file| append(file.as_ref(), &mut pem));
        pem
    }
}
