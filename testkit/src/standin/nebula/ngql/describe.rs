//! DESCRIBE and SHOW for spaces, labels and indexes.

use super::{Expr, Parser, Scope, Step, query};
use crate::standin::nebula::catalog::{Column, Index, Kind, Label, Of, Role, Space};
use crate::standin::nebula::fault::Result;
use crate::standin::nebula::value::{Table, Value, joined, row};

/// With `source`, as the statement that would create it.
pub fn describe(p: &mut Parser, scope: &mut Scope, source: bool) -> Result<Step> {
    if p.eat("SPACE") {
        let name = p.name()?;
        source.then(|| scope.find(&name)).transpose()?;
        return query(move |run| Ok(space(&*run.named(&name)?, source)));
    }
    let (of, is_index, name) = (p.of()?, p.eat("INDEX"), p.name()?);
    scope.allow(Role::Guest)?;
    query(move |run| {
        let space = run.space()?;
        Ok(if is_index { index(space.index(of, &name)?, source) } else { label(space.described(of, &name)?, source) })
    })
}

/// Text in quotes after some words, with nothing escaped, or nothing.
fn quoted(words: &str, text: &Option<String>) -> String {
    text.as_ref().map(|text| format!("{words}\"{text}\"")).unwrap_or_default()
}

fn lines(columns: &[Column], line: impl Fn(&Column) -> String) -> String {
    let lines = joined(columns.iter().map(|column| format!(" `{}`{}", column.name, line(column))), ",\n");
    format!("(\n{lines}{})", if columns.is_empty() { "" } else { "\n" })
}

fn space(space: &Space, source: bool) -> Table {
    let Space { name, partitions, replicas, comment, .. } = space;
    let vid = space.vid.to_string().to_uppercase();
    if source {
        let options =
            format!("partition_num = {partitions}, replica_factor = {replicas}, charset = utf8, collate = utf8_bin");
        let comment = comment.as_ref().map(|text| format!(" comment = '{text}'")).unwrap_or_default();
        let text = format!("CREATE SPACE `{name}` ({options}, vid_type = {vid}){comment}");
        return Table::new(&["Space", "Create Space"], [row![&**name, text]]);
    }
    let columns = ["ID", "Name", "Partition Number", "Replica Factor", "Charset", "Collate", "Vid Type", "Comment"];
    Table::new(
        &columns,
        [row![
            space.id as i64,
            &**name,
            *partitions as i64,
            *replicas as i64,
            "utf8",
            "utf8_bin",
            vid,
            comment.clone()
        ]],
    )
}

fn label(label: &Label, source: bool) -> Table {
    let (Label { of, name, .. }, schema) = (label, label.schema());
    if source {
        let columns = lines(&schema.columns, |column| {
            let default = column.default.as_ref().map(|default| format!(" DEFAULT {default}")).unwrap_or_default();
            let not = if column.nullable { "" } else { "NOT " };
            format!(" {} {not}NULL{default}{}", column.kind, quoted(" COMMENT ", &column.comment))
        });
        let (seconds, column) = (schema.ttl_duration.unwrap_or(0), schema.ttl_column.as_deref().unwrap_or(""));
        let (word, comment) = (of.pick("TAG", "EDGE"), quoted(", comment = ", &schema.comment));
        let text =
            format!("CREATE {word} `{name}` {columns} ttl_duration = {seconds}, ttl_col = \"{column}\"{comment}");
        return Table::new(&[&format!("{of:?}"), &format!("Create {of:?}")], [row![&**name, text]]);
    }
    let rows = schema.columns.iter().map(|column| {
        let default = match &column.default {
            Some(Expr::Constant(value)) => value.clone(),
            other => other.as_ref().map(Expr::to_string).into(),
        };
        row![
            &*column.name,
            column.kind.to_string(),
            if column.nullable { "YES" } else { "NO" },
            default,
            column.comment.clone()
        ]
    });
    Table::new(&["Field", "Type", "Null", "Default", "Comment"], rows)
}

fn index(index: &Index, source: bool) -> Table {
    let Index { of, name, label, fields, parameters, .. } = index;
    if !source {
        return Table::new(&["Field", "Type"], fields.iter().map(|field| row![&*field.name, field.kind.to_string()]));
    }
    let fields =
        lines(fields, |field| if let Kind::Fixed(width) = field.kind { format!("({width})") } else { String::new() });
    let with = if parameters.is_empty() { String::new() } else { format!(" WITH ({})", parameters.join(", ")) };
    let (word, comment) = (of.pick("TAG", "EDGE"), quoted(" comment ", &index.comment));
    let text = format!("CREATE {word} INDEX `{name}` ON `{label}` {fields}{with}{comment}");
    Table::new(&[&format!("{of:?} Index Name"), &format!("Create {of:?} Index")], [row![&**name, text]])
}

pub fn labels(scope: &Scope, of: Of) -> Result<Step> {
    scope.allow(Role::Guest)?;
    query(move |run| Ok(Table::new(&["Name"], run.space()?.labels(of).map(|label| row![&*label.name]))))
}

pub fn indexes(scope: &Scope, of: Of) -> Result<Step> {
    scope.allow(Role::Guest)?;
    query(move |run| {
        let space = run.space()?;
        let mut indexes: Vec<_> = space.indexes(of).collect();
        indexes.sort_by_key(|index| &index.name);
        let fields = |index: &Index| Value::List(index.fields.iter().map(|field| (*field.name).into()).collect());
        let rows = indexes.into_iter().map(|index| row![&*index.name, &*index.label, fields(index)]);
        Ok(Table::new(&["Index Name", &format!("By {of:?}"), "Columns"], rows))
    })
}
