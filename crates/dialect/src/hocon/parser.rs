//! Text to values, with includes read and substitutions left open.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use graphferry_job::JobFile;
use graphferry_job::tree::{MAX_WEIGHT, Position};
use graphferry_model::Result;

use super::scanner::Scanner;
use super::{Field, Flavour, Form, Includes, Raw, check_depth};

const MAX_INCLUDES: usize = 1000;
const PLUGIN_LISTS: [&str; 3] = ["source", "transform", "sink"];

struct Parser<'a> {
    flavour: Flavour<'a>,
    includes: &'a mut Includes,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    /// The keys that lead here.
    path: Vec<Rc<str>>,
    /// How many of them lead to the innermost `include`.
    included_at: usize,
    /// The number of lists that this is inside.
    lists: usize,
    weight: usize,
}

pub fn parse(file: &JobFile, flavour: Flavour, includes: &mut Includes) -> Result<Rc<Raw>> {
    let mut parser =
        Parser { flavour, includes, open: Vec::new(), path: Vec::new(), included_at: 0, lists: 0, weight: 0 };
    Ok(Form::Object(parser.file(file)?).at(Position(1, 1)))
}

impl Parser<'_> {
    fn file(&mut self, file: &JobFile) -> Result<Vec<Field>> {
        let text = &mut Scanner { rest: file.text(), at: Position(self.includes.add(file), 1) };
        self.open.push(file.path().to_owned());
        text.skip();
        let opened = Some(text.at).filter(|_| text.eat("{"));
        let fields = self.fields(text, opened)?;
        text.skip();
        if !text.rest.is_empty() {
            return text.unexpected("the end of the file");
        }
        self.open.pop();
        Ok(fields)
    }

    fn spend(&mut self, weight: usize, at: Position) -> Result<()> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT || self.includes.files.len() > MAX_INCLUDES {
            return at.refuse("the file is too large, with all that it includes", "no job needs that");
        }
        check_depth(self.path.len() + self.lists + self.open.len() - 1, at)
    }

    /// Reads items, with commas or line ends between them, up to the mark that closes what was `opened`.
    fn sequence(
        &mut self,
        text: &mut Scanner,
        opened: Option<Position>,
        close: &str,
        mut item: impl FnMut(&mut Self, &mut Scanner) -> Result<()>,
    ) -> Result<()> {
        let mut separated = true;
        loop {
            text.skip();
            match opened {
                Some(_) if text.eat(close) => return Ok(()),
                Some(at) if text.rest.is_empty() => {
                    return at.refuse("this bracket is never closed", format!("add the missing `{close}`"));
                }
                None if text.rest.is_empty() => return Ok(()),
                _ if !separated => return text.unexpected("a comma or a new line"),
                _ => item(self, text)?,
            }
            separated = text.skip() | text.eat(",");
        }
    }

    fn fields(&mut self, text: &mut Scanner, opened: Option<Position>) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        self.sequence(text, opened, "}", |parser, text| {
            let mut ahead = Scanner { ..*text };
            if ahead.word() == "include" {
                ahead.skip();
                if !ahead.rest.starts_with([':', '=', '{', '+']) {
                    let at = std::mem::replace(text, ahead).at;
                    fields.extend(parser.include(text, at)?);
                    return Ok(());
                }
            }
            fields.push(parser.field(text)?);
            Ok(())
        })?;
        Ok(fields)
    }

    fn field(&mut self, text: &mut Scanner) -> Result<Field> {
        let (at, depth) = (text.at, self.path.len());
        self.path.extend(text.path(self.flavour.separator())?);
        self.spend((self.path.len() - depth) * size_of::<Raw>(), at)?;
        let after_key = Scanner { ..*text };
        text.skip();
        let appends = text.eat("+=");
        if !(appends || text.rest.starts_with('{') || text.eat(":") || text.eat("=")) {
            return after_key.unexpected("`=`, `:` or `{`");
        }
        text.skip();
        let mut value = self.value(text)?;
        if appends {
            if self.lists > 0 {
                return at.refuse("`+=` does not work inside a list", "write the whole value");
            }
            let before = Form::Reference { path: self.path.clone(), included_at: 0, optional: true };
            value = Form::Concatenation(vec![before.at(at), Form::List(vec![value]).at(at)]).at(at);
        }
        if let (Flavour::SeaTunnel(_), [key], Form::Object(plugins)) = (self.flavour, &self.path[..], &value.form)
            && PLUGIN_LISTS.contains(&&**key)
        {
            value = Form::List(plugins.iter().map(named).collect()).at(value.at);
        }
        for key in self.path.drain(depth + 1..).rev() {
            value = Form::Object(vec![Field { key, at, value }]).at(at);
        }
        Ok(Field { key: self.path.remove(depth), at, value })
    }

    /// All that is on this line, up to a comma or a closing bracket.
    fn value(&mut self, text: &mut Scanner) -> Result<Rc<Raw>> {
        let start = text.at;
        let mut parts = Vec::new();
        loop {
            let (spaces, at) = (text.spaces(), text.at);
            self.spend(size_of::<Raw>(), at)?;
            let Some(form) = self.part(text)? else { break };
            parts.extend((!spaces.is_empty()).then(|| Form::Space(spaces.to_owned()).at(at)));
            parts.push(form.at(at));
        }
        match parts.len() {
            0 => text.unexpected("a value"),
            1 => Ok(parts.remove(0)),
            _ => Ok(Form::Concatenation(parts).at(start)),
        }
    }

    fn part(&mut self, text: &mut Scanner) -> Result<Option<Form>> {
        let at = text.at;
        Ok(Some(if text.eat("{") {
            Form::Object(self.fields(text, Some(at))?)
        } else if text.eat("[") {
            let mut items = Vec::new();
            self.lists += 1;
            self.sequence(text, Some(at), "]", |parser, text| parser.value(text).map(|item| items.push(item)))?;
            self.lists -= 1;
            Form::List(items)
        } else if text.eat("${") {
            let optional = text.eat("?");
            let path = [&self.path[..self.included_at], &text.path(self.flavour.separator())?].concat();
            if !text.eat("}") {
                return text.unexpected("`}`");
            }
            Form::Reference { path, included_at: self.included_at, optional }
        } else if let Some(quoted) = text.quoted()? {
            Form::quoted(quoted)
        } else {
            match text.word() {
                "" => return Ok(None),
                word if word.starts_with(['“', '”']) => {
                    return at.refuse("this starts with a curly quote", "use straight double quotes");
                }
                // Elsewhere in the tree, a bare `~` is null.
                word => Form::Text { text: word.to_owned(), plain: word != "~" },
            }
        }))
    }

    fn include(&mut self, text: &mut Scanner, at: Position) -> Result<Vec<Field>> {
        let mut call = |name| (text.eat(name), text.spaces()).0;
        let (required, from_here) = (call("required("), call("file("));
        let Some(name) = text.quoted()?.filter(|name| !name.contains("://") && !name.ends_with(".properties")) else {
            return at.refuse("only local HOCON and JSON files can be included", "write `include \"NAME.conf\"`");
        };
        for _ in 0..usize::from(required) + usize::from(from_here) {
            text.spaces();
            if !text.eat(")") {
                return text.unexpected("`)`");
            }
        }
        let folder = self.open.last().and_then(|file| file.parent()).filter(|_| !from_here).unwrap_or(Path::new(""));
        let mut paths = ["", ".json", ".conf"].map(|ending| folder.join(format!("{name}{ending}"))).to_vec();
        paths.retain(|path| path.is_file());
        if required && paths.is_empty() {
            return at.refuse(format!("there is no file {}", folder.join(name).display()), "correct its name");
        }
        let outer = std::mem::replace(&mut self.included_at, self.path.len());
        let mut fields = Vec::new();
        for path in paths {
            if self.open.iter().any(|open| open.canonicalize().ok() == path.canonicalize().ok()) {
                return at.refuse(format!("{} includes itself", path.display()), "remove this `include`");
            }
            let file = JobFile::read(&path).map_err(|error| at.mark(error))?;
            self.spend(file.text().len(), at)?;
            fields.extend(self.file(&file)?);
        }
        self.included_at = outer;
        Ok(fields)
    }
}

/// A plugin's block, with its key as `plugin_name`.
fn named(Field { key, at, value }: &Field) -> Rc<Raw> {
    let name = Field { key: "plugin_name".into(), at: *at, value: Form::quoted(&**key).at(*at) };
    Form::Concatenation(vec![Form::Object(vec![name]).at(*at), value.clone()]).at(*at)
}
