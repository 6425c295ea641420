//! Entry points for the fuzzer.

use std::sync::LazyLock;

use sbx_policy::{Engine, Plan, Policy};

use crate::{Sandbox, denials, symptoms};

/// A call to an instance, or its reply.
pub fn instance_message(bytes: &[u8]) {
    crate::unix::instance::fuzz(bytes);
}

/// The standard error of a command that failed.
pub fn error_output(bytes: &[u8]) {
    static PLANNED: LazyLock<(Plan, Sandbox)> = LazyLock::new(|| {
        let sandbox = Policy::builder(".").build().and_then(Sandbox::new).expect("a sandbox");
        (sandbox.plan(Engine::Native).expect("a plan"), sandbox)
    });
    let (plan, sandbox) = &*PLANNED;
    let (text, caller, variables) = (&denials::text(bytes), &*sandbox.0.caller, &<_>::default());
    let case = symptoms::Case { text, plan, caller, variables, has_network_denials: false };
    denials::infer(plan, text).iter().chain(&case.denials()).for_each(|it| drop(it.to_string()));
}
