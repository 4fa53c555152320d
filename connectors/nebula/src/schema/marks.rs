//! What we keep in comments, after the user's own words: `Flights [graphferry/1 key=id kept=edge_id]`.
//!
//! A mark that cannot be understood is just a part of the user's words.

use graphferry_model::{EdgeKey, IdRule, Role, Type};

use super::{Kind, Label, Property, Rules};

/// The most bytes that the server takes in a comment.
pub const MAX_COMMENT: usize = 256;
const OPEN: &str = "[graphferry/1 ";

/// The user's words and the type of a property, from its comment.
pub fn read_property(comment: Option<String>, kind: Kind) -> (Option<String>, Type) {
    let parse = |mark: &str| mark.strip_prefix("type=")?.parse().ok().filter(|ty| kind.reads_as(ty));
    let (words, ty) = split(comment, parse);
    (words, ty.unwrap_or_else(|| kind.own_type()))
}

/// The user's words and the rules of a label, from its comment.
pub fn read_label(comment: Option<String>, role: Role, properties: &[Property]) -> (Option<String>, Rules) {
    let (words, rules) = split(comment, |mark| parse_rules(mark, role, properties));
    (words, rules.unwrap_or_default())
}

/// The mark of a property; empty if it needs none.
pub fn of_property(property: &Property) -> String {
    if property.ty == property.kind.own_type() { String::new() } else { format!("{OPEN}type={}]", property.ty) }
}

/// The mark of a label; empty if it needs none.
pub fn of_label(label: &Label) -> String {
    let Rules { ids, id_type, hashed, key, kept_in } = &label.rules;
    let mut words = Vec::new();
    match ids {
        IdRule::Auto => {}
        IdRule::Prefixed => words.push("ids=prefixed".to_owned()),
        _ => words.push("ids=global".to_owned()),
    }
    words.extend(id_type.iter().map(|ty| format!("type={ty}")));
    words.extend(hashed.then(|| "hashed".to_owned()));
    words.extend(key.iter().map(|key| match key {
        EdgeKey::Ends => "key=ends".to_owned(),
        EdgeKey::LastWins => "key=last".to_owned(),
        EdgeKey::Row => "key=row".to_owned(),
        EdgeKey::Id => "key=id".to_owned(),
        EdgeKey::Columns(names) if names.is_empty() => "key=own".to_owned(),
        EdgeKey::Columns(names) => {
            format!("by={}", names.iter().map(|name| short_name(name)).collect::<Vec<_>>().join(","))
        }
    }));
    words.extend(kept_in.iter().map(|name| format!("kept={}", short_name(name))));
    if words.is_empty() { String::new() } else { format!("{OPEN}{}]", words.join(" ")) }
}

/// A whole comment. The user's words are cut where the mark needs their room.
pub fn join(words: Option<&str>, mark: &str) -> Option<String> {
    let Some(words) = words else { return (!mark.is_empty()).then(|| mark.to_owned()) };
    let words = &words[..words.floor_char_boundary(room_beside(mark))];
    Some(if mark.is_empty() || words.is_empty() { format!("{words}{mark}") } else { format!("{words} {mark}") })
}

/// The most bytes of the user's words that fit beside a mark.
pub fn room_beside(mark: &str) -> usize {
    MAX_COMMENT.saturating_sub(mark.len() + usize::from(!mark.is_empty()))
}

fn split<T>(comment: Option<String>, parse: impl FnOnce(&str) -> Option<T>) -> (Option<String>, Option<T>) {
    let parts = comment.as_deref().and_then(|comment| comment.strip_suffix(']')?.rsplit_once(OPEN));
    match parts.and_then(|(words, mark)| Some((words.strip_suffix(' ').unwrap_or(words), parse(mark)?))) {
        Some((words, mark)) => ((!words.is_empty()).then(|| words.to_owned()), Some(mark)),
        None => (comment, None),
    }
}

fn parse_rules(mark: &str, role: Role, properties: &[Property]) -> Option<Rules> {
    let property = |short: &str| properties.iter().map(|known| &known.name).find(|name| short_name(name) == short);
    let mut rules = Rules::default();
    for word in mark.split(' ') {
        match (role, word.split_once('=').unwrap_or((word, ""))) {
            (Role::Vertices, ("ids", "global")) => rules.ids = IdRule::Global,
            (Role::Vertices, ("ids", "prefixed")) => rules.ids = IdRule::Prefixed,
            (Role::Vertices, ("type", "uuid")) => rules.id_type = Some(Type::Uuid),
            (_, ("type", "long")) => rules.id_type = Some(Type::Int64),
            (_, ("hashed", "")) => rules.hashed = true,
            (_, ("kept", name)) => rules.kept_in = Some(property(name)?.clone()),
            (Role::Edges, ("key", "ends")) => rules.key = Some(EdgeKey::Ends),
            (Role::Edges, ("key", "last")) => rules.key = Some(EdgeKey::LastWins),
            (Role::Edges, ("key", "row")) => rules.key = Some(EdgeKey::Row),
            (Role::Edges, ("key", "id")) => rules.key = Some(EdgeKey::Id),
            (Role::Edges, ("key", "own")) => rules.key = Some(EdgeKey::Columns(Vec::new())),
            (Role::Edges, ("by", names)) => {
                let names = names.split(',').map(|name| property(name).cloned()).collect::<Option<_>>()?;
                rules.key = Some(EdgeKey::Columns(names));
            }
            _ => return None,
        }
    }
    let can_keep = match &rules.key {
        Some(EdgeKey::Columns(names)) => names.is_empty(),
        key => *key == Some(EdgeKey::Id) || role == Role::Vertices && rules.hashed,
    };
    (can_keep || rules.kept_in.is_none()).then_some(rules)
}

/// A property's name, or its checksum if the name is long or would need quotes.
fn short_name(name: &str) -> String {
    let is_plain = (1..=16).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("#{:08x}", crc32c::crc32c(name.as_bytes())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edge(names: &[&str], rules: Rules) -> Label {
        let properties = names.iter().map(|name| Property::new(name, &Type::Text)).collect();
        Label { properties, rules, ..Label::new(Role::Edges, "route") }
    }

    #[test]
    fn rules_come_back_beside_any_words() {
        let names = ["day", "a b,c] [graphferry/1 ", &"é".repeat(2000)];
        let key = Some(EdgeKey::Columns(names.map(str::to_owned).into()));
        let label = edge(&names, Rules { key, hashed: true, ..Rules::default() });
        for words in [None, Some("Flights"), Some("odd ] [graphferry/1 key=row] ")] {
            let read = read_label(join(words, &of_label(&label)), Role::Edges, &label.properties);
            assert_eq!(read, (words.map(str::to_owned), label.rules.clone()));
        }
        let crowded = join(Some(&"é".repeat(128)), &of_label(&label)).unwrap();
        assert!(crowded.len() <= MAX_COMMENT);
        assert_eq!(read_label(Some(crowded), Role::Edges, &label.properties).1, label.rules);
    }

    #[test]
    fn a_bad_mark_is_the_users_own_words() {
        let properties = edge(&["day"], Rules::default()).properties;
        for mark in ["1 ", "1 key=", "1 by=gone", "1 ids=global", "1 key=row kept=day", "1 type=é", "2 key=row"] {
            let comment = Some(format!("x [graphferry/{mark}]"));
            assert_eq!(read_label(comment.clone(), Role::Edges, &properties), (comment.clone(), Rules::default()));
            assert_eq!(read_property(comment.clone(), Kind::String), (comment, Type::Text));
        }
        let misplaced = Some("[graphferry/1 type=uuid]".to_owned());
        assert_eq!(read_property(misplaced.clone(), Kind::Int64), (misplaced, Type::Int64));
    }
}
