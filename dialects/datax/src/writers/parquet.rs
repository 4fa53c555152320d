//! A writer's `parquetSchema`.

use std::iter::Peekable;

use arrow::datatypes::DataType;
use graphferry_job::tree::MAX_DEPTH;
use graphferry_model::Type;

use super::files::stored_type;

/// A field of a group.
struct Member {
    name: String,
    is_repeated: bool,
    /// Such as `UTF8` or `LIST`.
    meaning: String,
    /// `None` for a group.
    stored: Option<Type>,
    members: Vec<Member>,
}

/// The columns of `message NAME { … }`, unless it is malformed or has a type that we lack.
pub fn columns(schema: &str) -> Option<Vec<(String, Type)>> {
    let spaced =
        ["{", "}", "(", ")", ";"].iter().fold(schema.to_owned(), |it, mark| it.replace(mark, &format!(" {mark} ")));
    let mut words = spaced.split_whitespace().skip_while(|word| *word != "{").skip(1).peekable();
    let columns = members(&mut words, 0)?.iter().map(|it| Some((it.name.clone(), it.ty()?))).collect();
    words.next().map_or(columns, |_| None)
}

/// Reads to the end of a group.
fn members<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>, depth: usize) -> Option<Vec<Member>> {
    let mut all = Vec::new();
    while words.next_if_eq(&"}").is_none() {
        let repetition = words.next()?.to_lowercase();
        let (kind, name, mut meaning) = (words.next()?, words.next()?.to_owned(), String::new());
        if words.next_if_eq(&"(").is_some() {
            meaning = words.by_ref().take_while(|word| *word != ")").collect::<String>().to_uppercase();
        }
        let (stored, members) = match words.next_if_eq(&"{") {
            Some(_) if kind.eq_ignore_ascii_case("group") && depth < MAX_DEPTH / 2 => {
                (None, members(words, depth + 1)?)
            }
            Some(_) => return None,
            None => (Some(stored_type(kind)?), Vec::new()),
        };
        words.next_if_eq(&";");
        ["optional", "required", "repeated"].contains(&repetition.as_str()).then_some(())?;
        all.push(Member { name, is_repeated: repetition == "repeated", meaning, stored, members });
    }
    Some(all)
}

impl Member {
    fn ty(&self) -> Option<Type> {
        self.item().map(|item| if self.is_repeated { Type::List(Box::new(item)) } else { item })
    }

    fn item(&self) -> Option<Type> {
        Some(match (&self.stored, self.meaning.as_str(), &self.members[..]) {
            (Some(Type::Bytes), "" | "UTF8" | "STRING", _) => Type::Text,
            (Some(ty), "", _) => ty.clone(),
            (None, "LIST", [list]) if let [element] = &list.members[..] => Type::List(Box::new(element.ty()?)),
            (None, "LIST", [list]) => Type::List(Box::new(list.item()?)),
            (None, "MAP", [entry]) if let [key, value] = &entry.members[..] => Type::map(&key.ty()?, &value.ty()?),
            (None, "", members @ [_, ..]) => {
                let fields = members.iter().map(|member| Some(member.ty()?.field(&member.name)));
                Type::Arrow(DataType::Struct(fields.collect::<Option<Vec<_>>>()?.into()))
            }
            _ => return None,
        })
    }
}
