//! The connector against NebulaGraph or its stand-in, judged by the test kit's own client.

mod faults;
mod harness;
mod modes;
mod paths;
mod schema;
mod source;
mod sst;
mod values;
