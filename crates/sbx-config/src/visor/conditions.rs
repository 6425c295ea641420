//! Visor's conditions. They are JavaScript, of which sbx knows only the constants.

use crate::Action;
use crate::node::{Context, Data, Field, Node};

/// The keys that decide whether a step runs.
pub(super) const BEFORE: [&str; 2] = ["if", "assume"];
/// The keys that decide whether it passed.
pub(super) const AFTER: [&str; 3] = ["fail_if", "guarantee", "failure_conditions"];

/// The value of a condition, or of a list of them that must all hold. `None` if it is unknown.
fn holds(node: &Node<'_>) -> Option<bool> {
    let constant = |item: &Node<'_>| match item.text().ok()?.trim().to_lowercase().as_str() {
        "true" | "always()" => Some(true),
        "false" => Some(false),
        _ => None,
    };
    node.items().iter().try_fold(true, |all, item| Some(constant(item)? && all))
}

fn is_given(field: &Field<'_>) -> bool {
    match &field.value.data {
        Data::Text(text) => !text.trim().is_empty(),
        Data::Table(fields) => !fields.is_empty(),
        _ => !field.value.items().is_empty(),
    }
}

/// What to do in place of running the step with these `fields`, if its conditions stand in the way.
pub(super) fn verdict(fields: &[Field<'_>], context: &Context<'_>) -> Option<Action> {
    let among = |keys: &'static [&str]| {
        fields.iter().filter(move |field| keys.contains(&&*field.key) && is_given(field))
    };
    for Field { key, value, .. } in among(&BEFORE) {
        match holds(value) {
            Some(true) => {}
            Some(false) => return Some(Action::Skip(format!("its `{key}` is false"))),
            None => return Some(Action::Skip(format!("only Visor can evaluate its `{key}`"))),
        }
    }
    // To skip such a step would let the pipeline pass without the check that it stands for.
    let Field { key, line, .. } =
        among(&AFTER).find(|field| holds(&field.value) != Some(field.key == "guarantee"))?;
    Some(Action::Refuse(context.place(*line).error(
        &format!("only Visor can judge a step by `{key}`, so it is not run"),
        &format!("remove `{key}` and let the command's exit status decide, or name other steps"),
    )))
}
