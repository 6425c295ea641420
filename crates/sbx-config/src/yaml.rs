//! YAML as a tree: anchors and merge keys resolved, within limits.

use std::collections::{BTreeMap, BTreeSet};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::Result;
use crate::node::{Context, Data, Field, MAX_DEPTH, Node};

/// What aliases may add to a file, in bytes of text plus [`NODE_WEIGHT`] for each value.
const MAX_ALIASED: usize = 4 << 20;
const NODE_WEIGHT: usize = 32;

/// A value, with the size and height that it has when its aliases are written out.
#[derive(Clone)]
struct Measured<'t> {
    node: Node<'t>,
    weight: usize,
    height: usize,
}

/// A list or mapping that has not ended yet.
struct Open<'t> {
    line: usize,
    anchor: usize,
    children: Vec<Node<'t>>,
    weight: usize,
    height: usize,
}

pub(crate) fn tree<'t>(text: &'t str, context: &Context<'_>) -> Result<Node<'t>> {
    let mut root = Node { line: 1, data: Data::Null };
    let mut open = Vec::<Open<'t>>::new();
    let mut anchors = BTreeMap::<usize, Measured<'t>>::new();
    let mut aliased = 0;
    // The parser would take a NUL for the end of the file.
    if let Some(at) = text.find('\0') {
        return Err(context.syntax(text, text[..at].split('\n').count(), "a NUL byte", "YAML"));
    }
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| match error.info() {
            problem if problem.contains("recursion") => context.too_deep(error.marker().line()),
            problem => context.syntax(text, error.marker().line(), &problem, "YAML"),
        })?;
        let line = span.start.line();
        let (value, anchor) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() >= MAX_DEPTH {
                    return Err(context.too_deep(line));
                }
                let (children, weight) = (Vec::new(), NODE_WEIGHT);
                open.push(Open { line, anchor: anchor_id, children, weight, height: 1 });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { line, anchor, children, weight, height }) = open.pop() else {
                    continue;
                };
                let data = match event {
                    Event::SequenceEnd { .. } => Data::List(children.into()),
                    _ => Data::Table(fields(&children, context)?.into()),
                };
                (Measured { node: Node { line, data }, weight, height }, anchor)
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let weight = NODE_WEIGHT + value.len();
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                let data = if is_null { Data::Null } else { Data::Text(value) };
                (Measured { node: Node { line, data }, weight, height: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let value = anchors.get(&anchor_id).ok_or_else(|| {
                    context.syntax(text, line, "an alias is used inside its own anchor", "YAML")
                })?;
                aliased += value.weight;
                if aliased > MAX_ALIASED {
                    let message = "the aliases expand to too much data";
                    return Err(context.place(line).error(message, "use fewer aliases of aliases"));
                }
                if open.len() + value.height > MAX_DEPTH {
                    return Err(context.too_deep(line));
                }
                (value.clone(), 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, value.clone());
        }
        match (open.last_mut(), &root.data, &value.node.data) {
            (Some(parent), ..) => {
                parent.weight += value.weight;
                parent.height = parent.height.max(value.height + 1);
                parent.children.push(value.node);
            }
            (None, _, Data::Null) => {}
            (None, Data::Null, _) => root = value.node,
            (None, ..) => {
                let message = "the file holds a second YAML document";
                return Err(context.place(value.node.line).error(message, "keep only one"));
            }
        }
    }
    Ok(root)
}

/// Pairs keys with values. A key of the mapping's own wins over one that `<<` brings in.
fn fields<'t>(children: &[Node<'t>], context: &Context<'_>) -> Result<Vec<Field<'t>>> {
    let (mut fields, mut merged, mut keys) = (Vec::new(), Vec::new(), BTreeSet::new());
    for [key, value] in children.as_chunks().0 {
        let line = key.line;
        let Data::Text(key) = &key.data else {
            return Err(context.place(line).error("a key is not plain text", "put it in quotes"));
        };
        // Indented with these, a sandbox's key would pass for an unrelated one and be ignored.
        if key.starts_with('\u{a0}') {
            let message = "the line is indented with no-break spaces";
            return Err(context.place(line).error(message, "retype them as plain spaces"));
        }
        if key == "<<" {
            for base in value.items() {
                merged.extend(base.fields().map_err(|error| context.locate(line, key, &error))?);
            }
        } else if keys.insert(key) {
            fields.push(Field { key: key.clone(), line, value: value.clone() });
        } else {
            let message = format!("the key {key:?} is given twice");
            return Err(context.place(line).error(&message, "keep one of them"));
        }
    }
    fields.extend(merged.into_iter().filter(|field| keys.insert(&field.key)).cloned());
    Ok(fields)
}
