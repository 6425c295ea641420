//! Settings with the place where each was written, and how later ones replace earlier ones.

use std::collections::BTreeSet;

use sbx_policy::Network;

use crate::node::{Context, Data, Field, Node};
use crate::place::Place;
use crate::values::variable_name;
use crate::{Bind, Key, Result, Setting, Shape};

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) setting: Setting,
    pub(crate) place: Place,
}

impl Entry {
    pub(crate) fn new(context: &Context<'_>, line: usize, setting: Setting) -> Self {
        Self { setting, place: context.place(line) }
    }
}

/// Adds an entry for each value of `field`.
pub(crate) fn read(
    key: &Key,
    field: &Field<'_>,
    context: &Context<'_>,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    let mut add = |node: &Node<'_>| {
        let setting = (key.read)(node, context)
            .map_err(|error| context.locate(node.line, &field.key, &error))?;
        entries.push(Entry::new(context, node.line, setting));
        Ok(())
    };
    match (key.shape, &field.value.data) {
        (Shape::One, _) => add(&Node { line: field.line, data: field.value.data.clone() }),
        (Shape::Named, Data::Table(pairs)) => pairs.iter().try_for_each(|pair| {
            let name = context.at(pair, variable_name(&pair.key))?;
            let value = match pair.value.data {
                Data::Null => "",
                _ => context.at(pair, pair.value.text())?,
            };
            add(&Node { line: pair.line, data: Data::Text(format!("{name}={value}").into()) })
        }),
        _ => field.value.items().iter().try_for_each(add),
    }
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
                Setting::AllowHost(_) | Setting::Ask(true) => {
                    has_allow_list = true;
                    !is_open || is_flag
                }
                // These also restrict, so they never give way.
                Setting::AllowRequest(_) | Setting::SecretHost(_) => {
                    has_allow_list = true;
                    true
                }
                _ if setting.is_root() => !std::mem::replace(&mut has_root, true) || is_flag,
                _ => true,
            }
    });
    entries.reverse();
    settle_cow(&mut entries);
    entries
}

/// Of `read_only` and `cow` the stricter stands, unless the caller asked for `cow`. Both stand
/// where a grant leaves something writable, unless the caller asked for just that.
fn settle_cow(entries: &mut Vec<&Entry>) {
    let find = |setting| entries.iter().position(|entry| entry.setting == setting);
    let (Some(read_only), Some(cow)) = (find(Setting::ReadOnly(true)), find(Setting::Cow(true)))
    else {
        return;
    };
    if entries[read_only].place != Place::Flag || entries[cow].place != Place::Flag {
        let cow_wins = cow > read_only && entries[cow].place.is_callers();
        let writes = |entry: &&Entry| {
            matches!(entry.setting, Setting::Write(_) | Setting::Bind(Bind { writable: true, .. }))
        };
        let is_callers = |entry: &&Entry| entry.place.is_callers();
        let is_meant = is_callers(&entries[read_only]);
        if cow_wins {
            entries.remove(read_only);
        } else if !entries.iter().any(|entry| writes(entry) && !(is_meant && is_callers(entry))) {
            entries.remove(cow);
        }
    }
}
