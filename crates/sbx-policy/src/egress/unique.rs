//! A list without repeats, which stays quick at the size of a block list.

use std::fmt;
use std::hash::Hash;
use std::ops::Deref;

use foldhash::HashSet;

#[derive(Clone)]
pub(super) struct Unique<T> {
    in_order: Vec<T>,
    known: HashSet<T>,
}

impl<T: Clone + Eq + Hash> Unique<T> {
    pub(super) fn push(&mut self, item: T) {
        if self.known.insert(item.clone()) {
            self.in_order.push(item);
        }
    }

    pub(super) fn remove(&mut self, item: &T) -> bool {
        self.in_order.retain(|known| known != item);
        self.known.remove(item)
    }
}

impl<T> Default for Unique<T> {
    fn default() -> Self {
        Self { in_order: Vec::new(), known: HashSet::default() }
    }
}

impl<T> Deref for Unique<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.in_order
    }
}

impl<T: PartialEq> PartialEq for Unique<T> {
    fn eq(&self, other: &Self) -> bool {
        self.in_order == other.in_order
    }
}

impl<T: Eq> Eq for Unique<T> {}

impl<T: fmt::Debug> fmt::Debug for Unique<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_order.fmt(f)
    }
}
