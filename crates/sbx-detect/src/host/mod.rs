//! What kind of host this is: its container, its kernel, and whether it is WSL.
//!
//! Everything is read from files under a root folder, which is `/` outside tests. A file that is
//! missing or malformed counts as saying nothing.
//!
//! ```
//! use std::path::Path;
//! use sbx_detect::{Environment, host};
//!
//! let (root, env) = (Path::new("/"), Environment::current());
//! if let Some(container) = host::container(root, &env) {
//!     println!("{} ({})", container.kind(), container.signal());
//! }
//! println!("namespaces: {:?}", host::Kernel::read(root).namespaces());
//! ```

mod container;
mod kernel;
mod wsl;

use std::path::Path;

pub use container::{Container, ContainerKind, container};
pub use kernel::{Kernel, Namespace, kernel_release};
pub use wsl::{Wsl, wsl};

/// The trimmed text of the file at the relative `path`, unless there is none.
fn read(root: &Path, path: &str) -> Option<String> {
    let bytes = sbx_git::small_file::read(&root.join(path))?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    (!text.is_empty()).then(|| text.to_owned())
}
