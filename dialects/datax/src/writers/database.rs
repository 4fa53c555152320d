//! mysqlwriter and postgresqlwriter.

use graphferry_dialect::Block;
use graphferry_job::Phase;
use graphferry_model::{Mode, Result};

use super::{numbered, rows};
use crate::context::{Context, plain_name, with_session};
use crate::layout::Parameters;
use crate::record::Record;

pub fn mysql(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    let mode = block.filled("writeMode")?.unwrap_or("insert").to_lowercase();
    let on_duplicate = match mode.split_whitespace().collect::<Vec<_>>()[..] {
        ["insert"] | ["insert", "into"] => None,
        ["insert", "ignore", ..] => Some("ignore"),
        ["replace", ..] => Some("replace"),
        [update, ..] if update.starts_with("update") => Some("update"),
        ["on", "duplicate", "key", "update"] => Some("update"),
        _ => return block.refuse("writeMode", "unknown `writeMode`", "write insert, insert ignore, replace or update"),
    };
    let mut phase = write(context, block, records, &["mysql", "mariadb"])?;
    if let Some(choice) = on_duplicate {
        phase.target = phase.target.with("on_duplicate", choice);
    }
    Ok(phase)
}

pub fn postgres(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    if block.filled("writeMode")?.is_some_and(|mode| !["insert", "copy"].contains(&mode)) {
        return block.refuse(
            "writeMode",
            "postgresqlwriter only inserts",
            "leave `writeMode` out, and delete in `preSql`",
        );
    }
    write(context, block, records, &["postgres", "postgresql"])
}

fn write(context: &mut Context, block: Block, records: Vec<Record>, schemes: &[&str]) -> Result<Phase> {
    let connections = block.blocks("connection")?;
    let connection = connections.first().copied().unwrap_or(block);
    let table = match connection.texts("table")?[..] {
        [table] if connections.len() <= 1 && !table.contains(['[', ',']) && !table.is_empty() => table,
        _ => {
            return connection.refuse(
                "table",
                "a job writes exactly one table",
                "name one, and make a job for each other",
            );
        }
    };
    let target = match context.datasource(connection, schemes)?.or(context.datasource(block, schemes)?) {
        Some(named) => named,
        None => {
            let url = connection.need("jdbcUrl", |connection, key| Ok(connection.texts(key)?.first().copied()))?;
            context.jdbc(block, connection, url)?
        }
    };
    let name = plain_name(table).unwrap_or(table.to_owned());
    let mut target = with_session(target, block)?.with("table", &name).with("create", false);
    target.options.remove("zero_dates");
    target = target
        .with("datax_zone", &context.clock.zone)
        .with("empty_is_null", block.flag("emptyAsNull")?.unwrap_or(true));
    if let Some(receipts) = block.flag("receipts")? {
        target = target.with("receipts", receipts);
    }
    let listed = block.texts("column")?;
    if listed == ["*"] {
        target = target.with("by_position", true);
    }
    let mut phase = rows(target, &name, records, |record| {
        let own = || listed.iter().map(|column| plain_name(column).unwrap_or((*column).to_owned())).collect();
        let names = if listed == ["*"] { numbered(record) } else { own() };
        record.check_names(&names, block, "column")?;
        for (name, field) in names.iter().zip(record.fields.clone()) {
            record.write(name, field);
        }
        record.mapping.mode = Some(Mode::Insert);
        Ok(())
    })?;
    let statements = |key| -> Result<_> {
        let given = block.texts(key)?.into_iter().filter(|statement| !statement.trim().is_empty());
        Ok(given.map(|statement| statement.replace("@table", table)).collect())
    };
    (phase.before, phase.after) = (statements("preSql")?, statements("postSql")?);
    Ok(phase)
}
