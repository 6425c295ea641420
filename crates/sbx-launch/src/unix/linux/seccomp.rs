//! Compiling and installing a system call filter.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long};
use nix::errno::Errno;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use crate::setup::seccomp::{Condition, Constant, Filter, Syscall};
use crate::unix::failure::{During, Failure, Result, Step};

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// Set in the number of every x32 call, which shares x86-64's architecture tag.
const X32_BIT: u32 = 0x4000_0000;
const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;

/// Installs the filter on the calling thread.
pub(in crate::unix) fn install(filter: &Filter) -> Result<()> {
    Program::compile(filter)?.install().during(Step::Seccomp, "install the system call filter")
}

/// A compiled filter. Installing it does not allocate.
pub(super) struct Program(BpfProgram);

impl Program {
    pub(super) fn compile(filter: &Filter) -> Result<Self> {
        let failed = |error| Failure::new(Step::Seccomp, "compile the system call filter", error);
        compile(filter).map(Self).map_err(failed)
    }

    pub(super) fn allowing_all() -> Self {
        Self(vec![answer(libc::SECCOMP_RET_ALLOW)])
    }

    pub(super) fn install(&self) -> nix::Result<()> {
        self.load(0).map(drop)
    }

    /// Gives the descriptor at which the brokered calls arrive.
    pub(super) fn install_with_listener(&self) -> nix::Result<OwnedFd> {
        let listener = self.load(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
        // SAFETY: with that flag the call returns a new descriptor, which nothing else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(listener as _) })
    }

    fn load(&self, flags: libc::c_ulong) -> nix::Result<c_long> {
        let program = libc::sock_fprog {
            len: self.0.len() as u16,
            filter: self.0.as_ptr().cast_mut().cast(),
        };
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: the kernel only reads the instructions, which are live and have its layout.
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })
    }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}

fn compile(filter: &Filter) -> Result<BpfProgram, BackendError> {
    let arch = TargetArch::try_from(std::env::consts::ARCH)?;
    let sections = [
        (rules(filter.denied_if.iter().cloned())?, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        (
            rules(filter.unsupported_if.iter().cloned())?,
            libc::SECCOMP_RET_ERRNO | libc::EOPNOTSUPP as u32,
        ),
        (rules(filter.faked_if.iter().cloned())?, libc::SECCOMP_RET_ERRNO),
        (rules(filter.brokered.iter().cloned())?, libc::SECCOMP_RET_USER_NOTIF),
    ];
    let mut program = preamble(filter, arch);
    for (rules, action) in sections.into_iter().filter(|(rules, _)| !rules.is_empty()) {
        program.extend(section(rules, action, arch)?);
    }
    program.push(answer(libc::SECCOMP_RET_ALLOW));
    Ok(program)
}

/// Answers with `action` where a rule matches, and else goes on after its own end. seccompiler has
/// neither, so two of its answers stand in for them.
fn section(rules: Rules, action: u32, arch: TargetArch) -> Result<BpfProgram, BackendError> {
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Log, arch)?;
    let mut program = BpfProgram::try_from(filter)?;
    for (after, step) in (0..).zip(program.iter_mut().rev()) {
        if *step == answer(libc::SECCOMP_RET_LOG) {
            *step = answer(action);
        } else if *step == answer(libc::SECCOMP_RET_ALLOW) {
            *step = sock_filter { code: (BPF_JMP | BPF_JA) as u16, jt: 0, jf: 0, k: after };
        }
    }
    Ok(program)
}

/// What seccompiler cannot say: it has one error for all, kills a foreign call, and misses x32.
/// Its five instructions for each call would also slow the start, where the kernel compiles them.
fn preamble(filter: &Filter, arch: TargetArch) -> BpfProgram {
    let instruction = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset);
    let fail = |errno: i32| answer(libc::SECCOMP_RET_ERRNO | errno as u32);
    let fail_if =
        |test, value, errno| [instruction(BPF_JMP | test | BPF_K, 0, 1, value), fail(errno)];
    let machine = match arch {
        TargetArch::x86_64 => libc::EM_X86_64,
        TargetArch::aarch64 => libc::EM_AARCH64,
        TargetArch::riscv64 => libc::EM_RISCV,
    };
    let audit_arch = u32::from(machine) | 0xc000_0000;

    let mut program = vec![
        load(ARCH_OFFSET),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, audit_arch),
        fail(libc::ENOSYS),
    ];
    program.push(load(NUMBER_OFFSET));
    program.extend(fail_if(BPF_JGE, X32_BIT, libc::ENOSYS));
    let outright =
        [(&filter.absent, libc::ENOSYS), (&filter.faked, 0), (&filter.denied, libc::EPERM)];
    for (calls, errno) in outright {
        let numbers = calls.iter().filter_map(|call| call.value());
        program.extend(numbers.flat_map(|number| fail_if(BPF_JEQ, number as u32, errno)));
    }
    program
}

fn rules(entries: impl Iterator<Item = (Syscall, Vec<Condition>)>) -> Result<Rules, BackendError> {
    let (mut rules, mut always) = (Rules::new(), Rules::new());
    for (call, conditions) in entries {
        let Some(number) = call.value() else { continue };
        match conditions.iter().map(condition).collect::<Result<Vec<_>, _>>()? {
            none if none.is_empty() => drop(always.insert(number, Vec::new())),
            conditions => rules.entry(number).or_default().push(SeccompRule::new(conditions)?),
        }
    }
    // Last, since a call without rules matches whatever its arguments.
    rules.extend(always);
    Ok(rules)
}

fn condition(condition: &Condition) -> Result<SeccompCondition, BackendError> {
    // The kernel ignores the upper half of these arguments, so the filter must too.
    let bits = |constant: Constant| u64::from(constant.value().unwrap_or_default() as u32);
    let (index, test, value) = match *condition {
        Condition::Is(index, value) => (index, Eq, bits(value)),
        Condition::IsNot(index, value) => (index, Ne, bits(value)),
        Condition::HasBits(index, value) => (index, MaskedEq(bits(value)), bits(value)),
        Condition::LacksBits(index, value) => (index, MaskedEq(bits(value)), 0),
        Condition::IsNotZero(index) => (index, Ne, 0),
        Condition::IsNumber(index, number) => (index, Eq, number.into()),
    };
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value)
}
