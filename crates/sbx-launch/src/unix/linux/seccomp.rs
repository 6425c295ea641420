//! Compiling and installing a system call filter.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use crate::setup::seccomp::{Condition, Constant, Filter};
use crate::unix::failure::{Failure, Result, Step};

/// Set in the number of every x32 call, which shares x86-64's architecture tag.
const X32_BIT: u32 = 0x4000_0000;
const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;

/// Installs the filter on the calling thread.
pub(in crate::unix) fn install(filter: &Filter) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| {
        Failure::new(Step::Seccomp, "install the system call filter", error)
    };
    let program = compile(filter).map_err(|error| failed(&error))?;
    seccompiler::apply_filter(&program).map_err(|error| failed(&error))
}

fn compile(filter: &Filter) -> Result<BpfProgram, BackendError> {
    let arch = TargetArch::try_from(std::env::consts::ARCH)?;
    let denied = SeccompAction::Errno(libc::EPERM as u32);
    let denials = SeccompFilter::new(denials(filter)?, SeccompAction::Allow, denied, arch)?;
    Ok([preamble(filter, arch), denials.try_into()?].concat())
}

/// What seccompiler cannot say: it has one error for all, kills a foreign call, and misses x32.
fn preamble(filter: &Filter, arch: TargetArch) -> BpfProgram {
    let instruction = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset);
    let fail =
        |errno: i32| instruction(BPF_RET | BPF_K, 0, 0, libc::SECCOMP_RET_ERRNO | errno as u32);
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
    for (calls, errno) in [(&filter.absent, libc::ENOSYS), (&filter.faked, 0)] {
        let numbers = calls.iter().filter_map(|call| call.value());
        program.extend(numbers.flat_map(|number| fail_if(BPF_JEQ, number as u32, errno)));
    }
    program
}

fn denials(filter: &Filter) -> Result<BTreeMap<c_long, Vec<SeccompRule>>, BackendError> {
    let mut denied = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in &filter.denied_if {
        let Some(number) = call.value() else { continue };
        let conditions = conditions.iter().map(condition).collect::<Result<_, _>>()?;
        denied.entry(number).or_default().push(SeccompRule::new(conditions)?);
    }
    // Last, since a call without rules is denied whatever its arguments.
    denied.extend(filter.denied.iter().filter_map(|call| Some((call.value()?, Vec::new()))));
    Ok(denied)
}

fn condition(condition: &Condition) -> Result<SeccompCondition, BackendError> {
    // The kernel ignores the upper half of these arguments, so the filter must too.
    let bits = |constant: Constant| u64::from(constant.value().unwrap_or_default() as u32);
    let (index, test, value) = match *condition {
        Condition::Is(index, value) => (index, Eq, bits(value)),
        Condition::IsNot(index, value) => (index, Ne, bits(value)),
        Condition::HasBits(index, value) => (index, MaskedEq(bits(value)), bits(value)),
        Condition::IsNotZero(index) => (index, Ne, 0),
    };
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value)
}
