//! What is asked for, and how far it holds.

/// Something that a control group can limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// Bytes of memory and swap.
    Memory,
    /// Processor time, in cores.
    Cpus,
    /// Processes and threads.
    Pids,
}

impl Resource {
    pub(crate) const ALL: [Self; 3] = [Self::Memory, Self::Cpus, Self::Pids];

    pub(crate) fn controller(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpus => "cpu",
            Self::Pids => "pids",
        }
    }
}

/// How far one limit holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It holds for the whole tree.
    Enforced,
    /// It holds but for this gap.
    Partial(String),
    /// It does not hold, for this reason.
    Unavailable(String),
}

/// The limits of one run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    memory: Option<u64>,
    /// Microseconds of processor time a second.
    cpu: Option<u64>,
    pids: Option<u64>,
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// At most `bytes` of memory and swap together.
    #[must_use]
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// At most `cores` of processor time. The kernel's least is 0.001.
    #[must_use]
    pub fn cpus(self, cores: f64) -> Self {
        Self { cpu: Some((cores * 1e6).round() as u64), ..self }
    }

    /// At most `count` processes and threads.
    #[must_use]
    pub fn pids(self, count: u64) -> Self {
        Self { pids: Some(count), ..self }
    }

    pub(crate) fn get(&self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::Memory => self.memory,
            Resource::Cpus => self.cpu,
            Resource::Pids => self.pids,
        }
    }
}
