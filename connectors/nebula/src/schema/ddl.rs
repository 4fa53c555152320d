//! The statements that create and extend a schema. They are bytes, since a default can be any.

use graphferry_model::{Role, Ttl};

use super::{Fallback, Index, Label, Property, Space, marks};
use crate::values::{literal, name};
use crate::wire::Value;

pub fn keyword(role: Role) -> &'static str {
    if role == Role::Edges { "EDGE" } else { "TAG" }
}

pub fn create_space(called: &str, space: &Space) -> Vec<u8> {
    let Space { partitions, replicas, vid, comment } = space;
    let settings = format!("partition_num={partitions}, replica_factor={replicas}, vid_type={vid}");
    let mut out = format!("CREATE SPACE IF NOT EXISTS {}({settings})", name(called)).into_bytes();
    push_text(&mut out, " COMMENT=", marks::join(comment.as_deref(), ""));
    out
}

/// The statement that makes `label` of what the server has now, if one is needed.
pub fn change_label(now: Option<&Label>, label: &Label) -> Option<Vec<u8>> {
    let (what, called) = (keyword(label.role), name(&label.name));
    let comment = marks::join(label.comment.as_deref(), &marks::of_label(label));
    let Some(now) = now else {
        let mut out = format!("CREATE {what} IF NOT EXISTS {called}").into_bytes();
        push_properties(&mut out, &label.properties);
        if let Some(Ttl { seconds, from }) = &label.ttl {
            push_text(&mut out, &format!(" TTL_DURATION={seconds}, TTL_COL="), from.clone());
        }
        push_text(&mut out, if label.ttl.is_some() { ", COMMENT=" } else { " COMMENT=" }, comment);
        return Some(out);
    };
    let added: Vec<_> = label.properties.iter().filter(|new| now.property(&new.name).is_none()).cloned().collect();
    let mut out = format!("ALTER {what} {called}").into_bytes();
    if !added.is_empty() {
        out.extend(b" ADD ");
        push_properties(&mut out, &added);
    }
    if now.rules != label.rules {
        push_text(&mut out, " COMMENT=", Some(comment.unwrap_or_default()));
    }
    (!added.is_empty() || now.rules != label.rules).then_some(out)
}

pub fn create_index(label: &Label, index: &Index) -> Vec<u8> {
    let field = |(property, bytes): &(String, Option<u16>)| {
        bytes.map_or_else(|| name(property), |bytes| format!("{}({bytes})", name(property)))
    };
    let fields = index.fields.iter().map(field).collect::<Vec<_>>().join(", ");
    let (what, called, on) = (keyword(label.role), name(&index.name), name(&label.name));
    let mut out = format!("CREATE {what} INDEX IF NOT EXISTS {called} ON {on}({fields})").into_bytes();
    let settings = [("s2_max_level", index.s2_max_level), ("s2_max_cells", index.s2_max_cells)];
    let settings: Vec<_> = settings.iter().filter_map(|(key, value)| Some(format!("{key}={}", (*value)?))).collect();
    if !settings.is_empty() {
        out.extend(format!(" WITH ({})", settings.join(", ")).bytes());
    }
    push_text(&mut out, " COMMENT ", marks::join(index.comment.as_deref(), ""));
    out
}

fn push_properties(out: &mut Vec<u8>, properties: &[Property]) {
    out.push(b'(');
    for (place, property) in properties.iter().enumerate() {
        let (comma, null) = (if place > 0 { ", " } else { "" }, if property.nullable { "NULL" } else { "NOT NULL" });
        out.extend(format!("{comma}{} {} {null}", name(&property.name), property.kind).bytes());
        match &property.default {
            Some(Fallback::Expression(text)) => out.extend(format!(" DEFAULT ({text})").bytes()),
            Some(Fallback::Constant(value)) => {
                out.extend(b" DEFAULT ");
                literal(value, out);
            }
            None => {}
        }
        push_text(out, " COMMENT ", marks::join(property.comment.as_deref(), &marks::of_property(property)));
    }
    out.push(b')');
}

/// Appends `start` and the text in quotes, if there is a text.
fn push_text(out: &mut Vec<u8>, start: &str, text: Option<String>) {
    if let Some(text) = text {
        out.extend(start.bytes());
        literal(&Value::Bytes(text.into_bytes().into()), out);
    }
}
