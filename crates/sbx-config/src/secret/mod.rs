//! Secrets.

mod github;
mod resolver;
mod source;

pub(crate) use github::GITHUB_TOKENS;
pub use github::github_variables;
pub use resolver::SecretResolver;
pub use source::SecretSource;
