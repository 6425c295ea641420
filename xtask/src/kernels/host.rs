//! The kinds of host that a guest can play.

use std::fmt;
use std::str::FromStr;

/// Debian's kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Kernel {
    pub(super) version: &'static str,
    pub(super) suite: &'static str,
    landlock_abi: u32,
}

pub(super) const KERNELS: [Kernel; 3] = [
    Kernel { version: "5.10", suite: "bullseye", landlock_abi: 0 },
    Kernel { version: "6.1", suite: "bookworm", landlock_abi: 2 },
    Kernel { version: "6.12", suite: "trixie", landlock_abi: 6 },
];

impl Kernel {
    pub(super) fn is_at_least(self, version: [u32; 2]) -> bool {
        self.version.split('.').flat_map(str::parse::<u32>).ge(version)
    }
}

/// Written like `6.12`, `6.12-barred` or `6.12-abi4-barred`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Host {
    pub(super) kernel: Kernel,
    /// A lower Landlock ABI, which the kernel is made to report.
    pub(super) imitated_abi: Option<u32>,
    /// Whether ordinary users are refused user namespaces.
    pub(super) is_barred: bool,
}

impl Host {
    /// ABI 1 is that of Ubuntu 22.04, and ABI 4 that of 24.04.
    pub(super) const ALL: [&str; 10] = [
        "5.10",
        "5.10-barred",
        "6.1",
        "6.1-barred",
        "6.1-abi1",
        "6.1-abi1-barred",
        "6.12",
        "6.12-barred",
        "6.12-abi4",
        "6.12-abi4-barred",
    ];

    pub(super) fn landlock_abi(self) -> u32 {
        self.imitated_abi.unwrap_or(self.kernel.landlock_abi)
    }

    /// The confining engines that an ordinary user has, in the order that `auto` tries them.
    pub(super) fn engines(self) -> Vec<&'static str> {
        let engines = [
            ("native", !self.is_barred && self.kernel.is_at_least([5, 12])),
            ("bwrap", !self.is_barred),
            ("landlock", self.landlock_abi() > 0),
        ];
        engines.into_iter().filter(|(_, works)| *works).map(|(name, _)| name).collect()
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let open = text.strip_suffix("-barred");
        let rest = open.unwrap_or(text);
        let (version, abi) = rest.split_once("-abi").map_or((rest, None), |(v, a)| (v, Some(a)));
        let kernel = KERNELS.into_iter().find(|kernel| kernel.version == version);
        let kernel = kernel.ok_or_else(|| format!("name a host like {}", Self::ALL.join(", ")))?;
        let lower = |abi: &str| {
            let own = kernel.landlock_abi;
            let abi = abi.parse().ok().filter(|abi| (1..own).contains(abi));
            abi.ok_or_else(|| format!("Linux {version} has Landlock ABI {own}; name a lower one"))
        };
        Ok(Self { kernel, imitated_abi: abi.map(lower).transpose()?, is_barred: open.is_some() })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let abi = self.imitated_abi.map(|abi| format!("-abi{abi}")).unwrap_or_default();
        write!(f, "{}{abi}{}", self.kernel.version, if self.is_barred { "-barred" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::Host;

    #[test]
    fn a_name_is_read_as_it_is_written_or_refused() {
        for name in Host::ALL {
            assert_eq!(name.parse::<Host>().unwrap().to_string(), name);
        }
        for name in ["", "6.2", "6.1-abi2", "6.1-abi", "5.10-abi1", "6.12-barred-abi4"] {
            assert!(name.parse::<Host>().is_err(), "{name}");
        }
    }
}
