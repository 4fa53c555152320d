//! What a sink needs to know of the elements that a label holds.

use graphferry_connector::Context;
use graphferry_model::Result;

use crate::schema::{Label, Space};
use crate::values::Key;
use crate::wire::{Graphd, Storage};

/// Gives the keys of all elements of a label, dangling edges included, at most 10,000 at a time. Reads from
/// `storage` if there is one. `visit` may delete the elements that it is given. After a transient error, call again.
pub fn for_each_key(
    graphd: &Graphd,
    storage: Option<&Storage>,
    space: &Space,
    label: &Label,
    context: &Context,
    visit: impl FnMut(&[Key]) -> Result<()>,
) -> Result<()> {
    todo!()
}

/// Whether a label is known to hold nothing. `false` also where that cannot be told cheaply.
pub fn is_empty(graphd: &Graphd, storage: Option<&Storage>, space: &Space, label: &Label) -> Result<bool> {
    todo!()
}
