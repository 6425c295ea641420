//! The name of a sandbox or step, where it is used.

use crate::Result;
use crate::node::{Context, Field, unknown};
use crate::place::Place;

#[derive(Debug, Clone)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) place: Place,
}

impl Reference {
    pub(crate) fn read(field: &Field<'_>, context: &Context<'_>) -> Result<Self> {
        let name = context.at(field, field.value.text())?.trim().to_owned();
        Ok(Self { name, place: context.place(field.line) })
    }

    pub(crate) fn unknown(&self, what: &str, valid: &[&str]) -> crate::Error {
        let error = unknown(what, &self.name, valid);
        self.place.error(error.message(), error.hint())
    }
}
