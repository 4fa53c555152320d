mod access;
mod logins;
mod recorded;
mod robust;

use std::sync::Arc;

use graphferry_connector::{Address, Context};
use graphferry_model::{Result, Role};

use super::thrift::{Wire, Writer};
use super::*;

fn endpoint(url: &str) -> Result<Endpoint> {
    let (base_dir, work_dir) = Default::default();
    let context =
        Context { run: "run".to_owned(), base_dir, work_dir, threads: 1, memory: 64 << 20, stop: Arc::default() };
    let mut address = Address::parse(url)?;
    let endpoint = Endpoint::take(&mut address, &context)?;
    address.options.finish().map(|()| endpoint)
}

fn connect(url: &str) -> Result<Arc<Graphd>> {
    Graphd::connect(endpoint(url)?).map(Arc::new)
}

fn failure<T>(outcome: Result<T, Failure>) -> Failure {
    outcome.map(drop).unwrap_err()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

fn values(out: &mut Vec<u8>, values: &[Value]) {
    out.field(2, Wire::List).list(Wire::Struct, values.len());
    values.iter().for_each(|value| value.write(out));
    out.stop();
}

fn vertex(id: &Value, tag: i32, properties: &[Value]) -> Vec<u8> {
    let mut out = Vec::new();
    id.write(out.field(1, Wire::Struct));
    values(out.field(2, Wire::List).list(Wire::Struct, 1).field(1, Wire::I32).i32(tag), properties);
    out.stop();
    out
}

fn bytes(bytes: &[u8]) -> Value<'static> {
    Value::Bytes(bytes.to_vec().into())
}
