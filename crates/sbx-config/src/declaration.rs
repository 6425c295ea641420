//! The parts of an option's declaration, and the macro that derives everything else from them.

use std::path::Path;

use sbx_policy::egress::Egress;
use sbx_policy::{Origin, PolicyBuilder};

/// How the values of one key combine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// The last value stands.
    One,
    /// Values add up. In a variable, commas divide them.
    Words,
    /// Values add up. In a variable, they are divided as in `PATH`.
    Paths,
    /// Values add up. In a variable, each has a line.
    Lines,
    /// A table, or a list of `NAME=VALUE`. The last value for each name stands.
    Named,
}

/// An option on the command line. Its name is the key with dashes. Each text names its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    /// There is no flag.
    FileOnly,
    /// It takes no value, and means `true`.
    Switch,
    /// It takes a value.
    Value(&'static str),
    /// It takes a value, and also has a letter.
    Short(char, &'static str),
    /// It takes values between commas. For [`Shape::One`], all of them together are the one value.
    Commas(&'static str),
}

/// What an option does to a sandbox.
pub(crate) enum Effect<T> {
    Policy(fn(PolicyBuilder, &T) -> PolicyBuilder),
    Proxy(for<'e> fn(&'e mut Egress, &T, Origin) -> &'e mut Egress),
    /// It needs another option or a `Resolver`, so `Selection::builder` looks for it by name.
    InSelection,
}

impl<T> Effect<T> {
    pub(crate) fn apply(
        self,
        value: &T,
        policy: PolicyBuilder,
        egress: &mut Egress,
        origin: Origin,
    ) -> PolicyBuilder {
        match self {
            Self::Policy(apply) => return apply(policy.origin(origin), value),
            Self::Proxy(apply) => _ = apply(egress, value, origin),
            Self::InSelection => {}
        }
        policy
    }
}

/// Keeps one run from rewriting a file that decides how the next is confined.
pub(crate) fn protect_config(policy: PolicyBuilder, file: &Path) -> PolicyBuilder {
    policy.origin(Origin::Default("it configures the sandbox")).protect(file)
}

macro_rules! options {
    ($($heading:literal {$(
        #[doc = $help:literal]
        $variant:ident($type:ty) $name:literal $shape:ident $codec:ty, $flag:expr, $trust:expr,
        $effect:expr;
    )*})*) => {
        /// One option with one value. An option that takes a list is given once for each item.
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub enum Setting {
            $($(#[doc = $help] $variant($type),)*)*
        }

        /// Every option, in the order of the help.
        pub static KEYS: &[Key] = &[$($(Key {
            name: $name,
            help: $help.trim_ascii(),
            heading: $heading,
            shape: Shape::$shape,
            flag: $flag,
            input: <$codec>::INPUT,
            form: <$codec>::FORM,
            needs_trust: TrustRule::<$type>::when(&$trust),
            parse_flag: |text| <$codec>::parse_flag(text).map(Setting::$variant),
            read: |node, context| <$codec>::read(node, context).map(Setting::$variant),
            schema: <$codec>::schema,
        },)*)*];

        impl Setting {
            /// The option's key in a file.
            pub fn key(&self) -> &'static str {
                match self { $($(Self::$variant(_) => $name,)*)* }
            }

            pub(crate) fn shape(&self) -> Shape {
                match self { $($(Self::$variant(_) => Shape::$shape,)*)* }
            }

            pub(crate) fn write(&self, writer: &mut Writer) -> toml_edit::Value {
                match self { $($(Self::$variant(value) => <$codec>::write(value, writer),)*)* }
            }

            /// The path on the host that this names.
            pub(crate) fn host_path_mut(&mut self) -> Option<&mut PathBuf> {
                match self { $($(Self::$variant(value) => <$codec>::host_path(value),)*)* }
            }

            /// Whether this gives more than the user's settings, of which `own` has the same key.
            pub(crate) fn widens(&self, own: Option<&Self>, user: &dyn UserSettings) -> bool {
                match self {$($(Self::$variant(value) => {
                    let own = if let Some(Self::$variant(own)) = own { Some(own) } else { None };
                    TrustRule::<$type>::widens(&$trust, value, own, user)
                })*)*}
            }

            pub(crate) fn apply(
                &self,
                policy: PolicyBuilder,
                egress: &mut Egress,
                origin: Origin,
            ) -> PolicyBuilder {
                match self {$($(Self::$variant(value) => {
                    Effect::<$type>::apply($effect, value, policy, egress, origin)
                })*)*}
            }
        }
    };
}
pub(crate) use options;
