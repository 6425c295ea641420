//! Settings with the place where each was written, and how later ones replace earlier ones.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use sbx_policy::{Network, Origin};

use crate::node::printable;
use crate::setting::Shape;
use crate::{Error, Setting, invalid};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Default(&'static str),
    File(Arc<str>, usize),
    Variable(Arc<str>),
    Flag,
}

impl Place {
    pub(crate) fn origin(&self) -> Origin {
        match self {
            Self::Default(reason) => Origin::Default(reason),
            Self::File(name, line) => Origin::File(format!("{name}:{line}").into()),
            Self::Variable(name) => Origin::File(name.clone()),
            Self::Flag => Origin::Caller,
        }
    }

    /// Whether it was given for this run, and not written in a file.
    pub(crate) fn is_callers(&self) -> bool {
        matches!(self, Self::Variable(_) | Self::Flag)
    }

    pub(crate) fn error(&self, message: &str, hint: &str) -> Error {
        invalid(format!("{self}: {}", printable(message)), printable(hint))
    }

    /// The error for a setting that needs the option `key`, which is named as it is written here.
    pub(crate) fn lacks(&self, message: &str, key: &str) -> Error {
        match self {
            Self::Flag => invalid(message, format!("add --{key}")),
            _ => self.error(message, &format!("set `{key}`, or add --{key}")),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin().fmt(f)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) setting: Setting,
    pub(crate) place: Place,
}

/// The entries that stand once later ones have replaced earlier ones. Defaults count as earliest.
pub(crate) fn standing(mut entries: Vec<&Entry>) -> Vec<&Entry> {
    entries.sort_by_key(|entry| !matches!(entry.place, Place::Default(_)));
    entries.reverse();
    let (mut keys, mut variables) = (BTreeSet::new(), BTreeSet::new());
    let (mut has_root, mut is_open, mut has_allow_list) = (false, false, false);
    entries.retain(|entry| {
        let (setting, is_flag) = (&entry.setting, entry.place == Place::Flag);
        let is_last = match setting.variable() {
            Some(name) => variables.insert(name),
            None => setting.shape() != Shape::One || keys.insert(setting.key()),
        };
        // Flags that contradict each other are all kept, for the policy to refuse.
        is_last
            && match setting {
                Setting::Net(Network::Host) => {
                    is_open = !has_allow_list;
                    is_open || !matches!(entry.place, Place::Default(_))
                }
                Setting::AllowHost(_) => {
                    has_allow_list = true;
                    !is_open || is_flag
                }
                _ if setting.is_root() => !std::mem::replace(&mut has_root, true) || is_flag,
                _ => true,
            }
    });
    entries.reverse();
    settle_cow(&mut entries);
    entries
}

/// Of `read_only` and `cow` the stricter stands, unless the caller asked for `cow`.
fn settle_cow(entries: &mut Vec<&Entry>) {
    let find = |setting| entries.iter().position(|entry| entry.setting == setting);
    let (Some(read_only), Some(cow)) = (find(Setting::ReadOnly(true)), find(Setting::Cow(true)))
    else {
        return;
    };
    if entries[read_only].place != Place::Flag || entries[cow].place != Place::Flag {
        let cow_wins = cow > read_only && entries[cow].place.is_callers();
        entries.remove(if cow_wins { read_only } else { cow });
    }
}
