//! Targets that keep nothing: [`console`] prints rows, and [`check`] holds them against rules.

mod check;
mod print;
mod reference;
mod rule;

pub use check::check;
use graphferry_connector::{Address, Delivery, Options, Traits};
use graphferry_model::{Error, Result};
pub use print::console;
pub use reference::REFERENCE;

fn options(address: Address) -> Result<Options> {
    if !address.host.is_empty() || !address.path.is_empty() {
        return Err(Error::usage(format!("`{}://` takes only options", address.scheme)));
    }
    Ok(address.options)
}

fn traits(delivery: Delivery, max_lanes: usize) -> Traits {
    Traits {
        delivery,
        multi_label: true,
        dangling_is_legal: true,
        max_rows: 16 * 1024,
        max_bytes: 4 << 20,
        max_lanes,
        ..Traits::ROWS
    }
}
