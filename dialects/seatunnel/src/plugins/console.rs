//! Console.

use graphferry_dialect::Block;
use graphferry_job::{Endpoint, Phase, Rate};
use graphferry_model::{Result, Type};

use crate::build::Build;
use crate::flow::Flow;

const KIND: &str = "row kind";

pub fn sink(build: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let mut flow = flows[index].clone();
    if let Some(delay) = block.number::<u64>("log.print.delay.ms")?.filter(|delay| *delay > 0) {
        build.job.settings.rate.get_or_insert(Rate::Rows((1000 / delay).max(1)));
    }
    if block.flag("log.print.data")? == Some(false) {
        let target = Endpoint::new("console:").with("print", false);
        return Ok(vec![super::rows(target, flow.write(&flow.schema.id, &flow.fields))]);
    }
    let mut fields = vec![flow.compute(KIND, &flow.kind_sql())?];
    for field in flow.fields.clone() {
        let prints_alike = field.ty.is_integer() || matches!(field.ty, Type::Text | Type::Bool | Type::Date);
        fields.push(if prints_alike { field } else { flow.call(&field, "java_listed", &[])? });
    }
    let prefix = "subtaskIndex=0  rowIndex={row}:  SeaTunnelRow#tableId={table} SeaTunnelRow#kind={row kind} : ";
    let target = Endpoint::new("console:").with("prefix", prefix).with("delimiter", ", ");
    Ok(vec![super::rows(target, flow.write(&flow.schema.id, &fields))])
}
