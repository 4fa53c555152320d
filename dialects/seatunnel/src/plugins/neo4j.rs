//! Neo4j.

use graphferry_dialect::{Block, stores};
use graphferry_job::{Endpoint, Phase};
use graphferry_model::{Error, Result};

use super::{filled, pass_on};
use crate::build::Build;
use crate::flow::Flow;
use crate::options::Options;
use crate::schema::Schema;

fn endpoint(block: Block) -> Result<Endpoint> {
    let (scheme, rest) = block.need("uri", Block::text)?.split_once("://").unwrap_or_default();
    if !["neo4j", "neo4j+s", "bolt", "bolt+s"].contains(&scheme) {
        let help = "start it with neo4j://, bolt://, or either with +s; a certificate is always checked";
        return block.refuse("uri", "this is no address that graphferry takes for Neo4j", help);
    }
    let hosts = rest.split(['/', '?']).next().unwrap_or_default();
    let server = block.blame("uri", stores::server(scheme, hosts, block.text("database")?.unwrap_or_default()))?;
    let server = stores::login(server, block.text("username")?, block.text("password")?);
    pass_on(server, block, &[("token", "bearer_token"), ("kerberos_token", "kerberos_ticket")])
}

pub fn source(_: &mut Build, block: Block) -> Result<Vec<Flow>> {
    let source = endpoint(block)?.with("cypher", block.need("query", Block::text)?);
    let mut flow = Flow::new(source, Schema::need(block, block)?, Vec::new());
    flow.read_declared()?;
    Ok(vec![flow])
}

pub fn sink(_: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let flow = &flows[index];
    let mut target = endpoint(block)?.with("cypher", filled(block, "query", flow)?);
    let mut fields = flow.fields.clone();
    if block.word("write_mode", &["ONE_BY_ONE", "OneByOne", "BATCH"])? == Some("BATCH") {
        target = target.with("batch_rows", block.number::<u32>("max_batch_size")?.unwrap_or(500));
        target = pass_on(target, block, &[("batch_parameter", "batch_data_variable")])?;
    } else {
        block.need("queryParamPosition", Block::block)?;
        let parameter = |(name, position): (&str, &str)| {
            let field = position.parse().ok().and_then(|position: usize| flow.fields.get(position));
            let beyond = || Error::usage(format!("there is no field at position {position}")).help("count from 0");
            field.map(|field| field.named(name)).ok_or_else(beyond)
        };
        fields = block
            .blame("queryParamPosition", block.pairs("queryParamPosition")?.into_iter().map(parameter).collect())?;
    }
    Ok(vec![super::rows(target, flow.write(&flow.schema.id, &fields))])
}
