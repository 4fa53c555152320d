//! mysqlreader and postgresqlreader.

use graphferry_dialect::Block;
use graphferry_job::{Endpoint, Mapping};
use graphferry_model::{Column, Error, ErrorKind, Result, Table};
use regex::Regex;

use super::{from, some_texts};
use crate::context::{Context, plain_name, with_session};
use crate::layout::Parameters;
use crate::record::{Field, Record};

const MAX_TABLES: u64 = 10_000;

pub fn mysql(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    read(context, block, &["mysql", "mariadb"], |source| source.with("zero_dates", "null"))
}

pub fn postgres(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    read(context, block, &["postgres", "postgresql"], |source| source)
}

fn read(context: &mut Context, block: Block, schemes: &[&str], own: fn(Endpoint) -> Endpoint) -> Result<Vec<Record>> {
    block.forbid(&["mandatoryEncoding"], "convert the column in `querySql`")?;
    let connections = Some(block.blocks("connection")?).filter(|listed| !listed.is_empty()).unwrap_or(vec![block]);
    let mut records = Vec::new();
    for connection in connections {
        let source = match context.datasource(connection, schemes)?.or(context.datasource(block, schemes)?) {
            Some(named) => named,
            None => first_that_answers(context, block, connection)?,
        };
        let source = with_session(own(source), block)?;
        let queries = [connection.texts("querySql")?, block.texts("querySql")?];
        match queries.into_iter().find(|queries| queries.iter().any(|query| !query.trim().is_empty())) {
            Some(queries) => {
                for query in queries {
                    let mapping = of_query(&source, query.trim().trim_end_matches(';').to_owned());
                    let table = connection.blame("querySql", context.table(&mapping, true))?;
                    records.push(Record { mapping, fields: table.columns.iter().map(Field::of).collect() });
                }
            }
            None => {
                for table in connection.blame("table", expand(&some_texts(connection, "table")?))? {
                    records
                        .push(of_table(context, block, &source, &table).map_err(|it| connection.at("table").mark(it))?);
                }
            }
        }
    }
    Ok(records)
}

fn first_that_answers(context: &mut Context, block: Block, connection: Block) -> Result<Endpoint> {
    let urls = some_texts(connection, "jdbcUrl")?;
    let (last, others) = urls.split_last().expect("there are some");
    for url in others {
        let source = context.jdbc(block, connection, url).ok();
        if let Some(source) = source.filter(|it| context.table(&of_query(it, "SELECT 1".to_owned()), false).is_ok()) {
            return Ok(source);
        }
    }
    context.jdbc(block, connection, last)
}

fn of_query(source: &Endpoint, query: String) -> Mapping {
    Mapping { query: Some(query), ..from(source.clone().with("number_repeats", true)) }
}

/// A whole table is read as one, in ranges of its key that a resume can go on from. Anything else is a query.
fn of_table(context: &Context, block: Block, source: &Endpoint, table: &str) -> Result<Record> {
    let (columns, condition) =
        (some_texts(block, "column")?, block.filled("where")?.filter(|it| !it.trim().is_empty()));
    let mut source = source.clone();
    if let Some(condition) = condition {
        source = source.with("where", condition.trim().trim_end_matches(';'));
    }
    let split_by = block.filled("splitPk")?.filter(|_| context.speed.channels.is_some_and(|channels| channels > 1));
    if let Some(name) = plain_name(table) {
        let mapping = Mapping { table: Some(name), ..from(source.clone()) };
        let stored = match context.table(&mapping, true) {
            // The database may still know the name, as that of a table in another schema.
            Err(error) if error.kind == ErrorKind::Usage => Table::default(),
            stored => stored?,
        };
        if let Some(all) = whole(&stored, &columns).filter(|_| split_by.is_none() || !stored.primary_key.is_empty()) {
            return Ok(Record { mapping, fields: all.into_iter().map(Field::of).collect() });
        }
    }
    // The condition can use columns that are not selected, so it goes inside.
    let condition = source.options.remove("where").and(condition).map(|it| it.trim().trim_end_matches(';'));
    let condition = condition.map(|condition| format!(" WHERE {condition}\n")).unwrap_or_default();
    let key = split_by.map(|key| format!(", {key} AS graphferry_split")).unwrap_or_default();
    let mut mapping = of_query(&source, format!("SELECT {}{key} FROM {table}{condition}", columns.join(", ")));
    let mut result = context.table(&mapping, true)?.columns;
    if let Some(key) = result.pop_if(|_| split_by.is_some()) {
        mapping.source = mapping.source.map(|source| source.with("split_by", key.name));
    }
    Ok(Record { mapping, fields: result.iter().map(Field::of).collect() })
}

/// The listed columns of a table, if they are all of them.
fn whole<'a>(table: &'a Table, listed: &[&str]) -> Option<Vec<&'a Column>> {
    if listed == ["*"] && !table.columns.is_empty() {
        return Some(table.columns.iter().collect());
    }
    let find = |sql: &&str| {
        let name = plain_name(sql)?;
        let mut found = table.columns.iter().filter(|column| column.name.eq_ignore_ascii_case(&name));
        found.next().filter(|_| found.next().is_none())
    };
    let found: Vec<&Column> = listed.iter().map(find).collect::<Option<_>>()?;
    table.columns.iter().all(|column| found.contains(&column)).then_some(found)
}

/// The names in a list where `orders_[00-15]` stands for sixteen.
fn expand(tables: &[&str]) -> Result<Vec<String>> {
    let range = Regex::new(r"^(.*)\[([0-9]{1,9})-([0-9]{1,9})\](.*)$").expect("the pattern is valid");
    let mut names = Vec::new();
    for table in tables.iter().flat_map(|tables| tables.split(',')).map(str::trim) {
        let Some((_, [before, first, last, after])) = range.captures(table).map(|found| found.extract()) else {
            names.push(table.to_owned());
            continue;
        };
        let mut ends = [first, last].map(|end| (end.parse::<u64>().unwrap_or_default(), end.len()));
        ends.sort_unstable();
        let [(first, width), (last, _)] = ends;
        if last - first >= MAX_TABLES {
            return Err(Error::usage(format!("`{table}` stands for more than {MAX_TABLES} tables")));
        }
        names.extend((first..=last).map(|number| format!("{before}{number:0width$}{after}")));
    }
    Ok(names)
}
