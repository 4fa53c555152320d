//! gdbwriter.

use graphferry_dialect::{Block, sql};
use graphferry_job::{Columns, End, Label, Mapping, Phase};
use graphferry_model::{IdRule, Mode, Result, Type, column};

use super::template::{Style, Template};
use crate::context::Context;
use crate::layout::Parameters;
use crate::record::{Field, Record};

const OF_VERTICES: [&str; 4] = ["primaryKey", "vertexProperty", "vertexSetProperty", "vertexJsonProperty"];
const OF_EDGES: [&str; 5] = ["primaryKey", "srcPrimaryKey", "dstPrimaryKey", "edgeProperty", "edgeJsonProperty"];
const TYPES: [&str; 7] = ["int", "integer", "long", "float", "double", "boolean", "string"];

struct Writer<'a> {
    context: &'a Context<'a>,
    block: Block<'a>,
    style: Style,
    is_edge: bool,
    /// Each entry of `column`, after its `columnType`.
    columns: Vec<(&'static str, Block<'a>)>,
}

pub fn write(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    let mut phase = Phase { target: context.gdb(block)?, ..Phase::default() };
    let is_edge = block.need("labelType", |block, key| block.exactly(key, &["VERTEX", "EDGE"]))? == "EDGE";
    let (mut columns, mut templates) = (Vec::new(), vec![block.need("label", Block::filled)?]);
    for entry in block.blocks("column")? {
        let kind = entry
            .need("columnType", |entry, key| entry.exactly(key, if is_edge { &OF_EDGES } else { &OF_VERTICES }))?;
        let is_single = kind.ends_with("Key") || kind.ends_with("JsonProperty");
        if is_single && columns.iter().any(|(other, _)| *other == kind) {
            return entry.refuse("columnType", format!("there is already a `{kind}`"), "keep one of them");
        }
        let may_be_empty = is_edge && kind == "primaryKey";
        templates.push(entry.need("value", if may_be_empty { Block::text } else { Block::filled })?);
        if is_single && entry.word("type", &TYPES)?.is_some_and(|ty| ty != "string") {
            return entry.refuse("type", format!("a `{kind}` is text"), r#"write "type": "string""#);
        }
        entry.node("name");
        columns.push((kind, entry));
    }
    let writer = Writer { context, block, style: Style::among(templates), is_edge, columns };
    let mappings = records.into_iter().map(|record| writer.mapping(record)).collect::<Result<_>>()?;
    *(if is_edge { &mut phase.edges } else { &mut phase.vertices }) = mappings;
    Ok(phase)
}

impl Writer<'_> {
    fn mapping(&self, mut record: Record) -> Result<Mapping> {
        let label = self.style.read(&record, self.block, "label")?;
        record.mapping.label = Some(match label.constant() {
            Some(label) => Label::Fixed(label.to_owned()),
            None => Label::Column { column: record.column("#label", self.limited(self.text(&label), "Label")?) },
        });
        let id = self.id(&record, "primaryKey", "idTransRule", "label")?;
        let id = match id {
            Some((id, true)) if self.is_edge => format!("coalesce({id}, \"~uuid\")"),
            None if self.is_edge => "\"~uuid\" || ''".to_owned(),
            Some((id, _)) => id,
            None => return self.lacks("primaryKey"),
        };
        record.mapping.id = Some(Columns(vec![record.column("#id", Field::new(id, Type::Text))]));
        if self.is_edge {
            record.mapping.from = Some(self.end(&mut record, "src")?);
            record.mapping.to = Some(self.end(&mut record, "dst")?);
        } else {
            record.mapping.ids = Some(IdRule::Global);
        }
        self.properties(&mut record)?;
        record.mapping.mode = Some(match self.block.exactly("writeMode", &["INSERT", "MERGE", "SKIP"])? {
            Some("MERGE") => {
                record.mapping.options.insert("keep_on_null".to_owned(), true.to_string());
                Mode::Upsert
            }
            Some("SKIP") => Mode::Skip,
            _ => Mode::Insert,
        });
        Ok(record.mapping)
    }

    fn lacks<T>(&self, kind: &str) -> Result<T> {
        let help = format!(r##"add {{"name": "id", "value": "#{{0}}", "type": "string", "columnType": "{kind}"}}"##);
        self.block.refuse("column", format!("`column` has no `{kind}`"), help)
    }

    fn text(&self, template: &Template) -> Field {
        template.text(&self.context.clock)
    }

    /// The SQL of an id, and whether that can be null. A prefix alone is no id, since it would unite rows.
    fn id(&self, record: &Record, kind: &str, rule_key: &str, label_key: &str) -> Result<Option<(String, bool)>> {
        let is_prefixed = self.block.exactly(rule_key, &["none", "labelPrefix"])? == Some("labelPrefix");
        if is_prefixed && self.block.filled(label_key)?.is_none() {
            let help = format!("give `{label_key}` as it was for the vertices, or set `{rule_key}` to none");
            return self.block.refuse(rule_key, format!("`labelPrefix` needs `{label_key}`"), help);
        }
        let Some((_, entry)) = self.columns.iter().find(|(own, _)| *own == kind) else { return Ok(None) };
        let template = self.style.read(record, *entry, "value")?;
        let mut id = self.text(&template);
        if is_prefixed {
            let label = self.text(&self.style.read(record, self.block, label_key)?).sql;
            id.sql = format!("{label} || {}{}", if self.context.is_dataworks { "'-' || " } else { "" }, id.sql);
        }
        Ok(Some((self.limited(id, "Id")?.sql, template.can_be_empty())))
    }

    fn end(&self, record: &mut Record, side: &str) -> Result<End> {
        let kind = format!("{side}PrimaryKey");
        match self.id(record, &kind, &format!("{side}IdTransRule"), &format!("{side}Label"))? {
            // The label there is only a prefix, and need not be the vertex's.
            Some((id, _)) => Ok(End {
                label: None,
                id: Columns(vec![record.column(&format!("#{side}Id"), Field::new(id, Type::Text))]),
            }),
            None => self.lacks(&kind),
        }
    }

    /// A property with a name of its own is a column. The others go as JSON, for the sink to spread.
    fn properties(&self, record: &mut Record) -> Result<()> {
        let (clock, mut spread) = (&self.context.clock, Vec::new());
        record.mapping.properties = Some(Default::default());
        let properties = Vec::from_iter(self.columns.iter().filter(|(kind, _)| kind.ends_with("Property")));
        for (index, &&(kind, entry)) in properties.iter().enumerate() {
            let value = self.style.read(record, entry, "value")?;
            let json = if kind.ends_with("JsonProperty") {
                self.text(&value)
            } else {
                let written = entry.need("name", Block::filled)?;
                let name = self.style.read(record, entry, "name")?;
                let ty: Type = entry.need("type", |entry, key| entry.word(key, &TYPES))?.parse().unwrap_or(Type::Text);
                let value = self.limited(value.value(clock, &ty), "PropValue")?;
                let namesakes =
                    properties.iter().filter(|(_, other)| other.text("name").is_ok_and(|it| it == Some(written)));
                let is_set = kind == "vertexSetProperty";
                if name.constant().is_some() && !is_set && !column::is_reserved(written) && namesakes.count() == 1 {
                    record.write(written, value);
                    continue;
                }
                let (name, cardinality) =
                    (self.limited(self.text(&name), "PropKey")?.sql, if is_set { "set" } else { "single" });
                Field::new(
                    format!("named_struct('k', {name}, 't', '{ty}', 'v', {}, 'c', '{cardinality}')", value.sql),
                    Type::Text,
                )
            };
            let name = format!("#property {index}");
            let column = record.write(&name, json);
            record.mapping.types.insert(column, Type::Text);
            spread.push(name);
        }
        if !spread.is_empty() {
            record.mapping.options.insert("spread".to_owned(), spread.join(","));
        }
        Ok(())
    }

    /// Rejects text beyond the length that the job allows for its kind.
    fn limited(&self, field: Field, kind: &str) -> Result<Field> {
        let own = self.block.count::<u64>(&format!("max{kind}StringLengthLimit"))?;
        Ok(match own.or(self.block.count("maxStringLengthLimit")?).filter(|_| field.ty == Type::Text) {
            Some(most) => {
                let reason = sql::text(&format!("it has more than {most} characters"));
                Field { sql: format!("ensure({0}, length({0}) <= {most}, {reason})", field.sql), ..field }
            }
            None => field,
        })
    }
}
