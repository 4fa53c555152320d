//! Values as SeaTunnel reads them.

use base64::prelude::{BASE64_STANDARD, Engine};
use graphferry_dates::Zone;
use graphferry_dialect::{Block, Document};
use graphferry_job::tree::{Node, Value};
use graphferry_model::Result;

/// What a [`Block`] lacks for SeaTunnel's options.
pub trait Options<'a>: Copy {
    /// The first of a key's names that is there, or else the first.
    fn spelling<'k>(self, names: &[&'k str]) -> &'k str;

    /// A list, which can also be written as JSON text or with commas between.
    fn list(self, key: &str) -> Result<Vec<String>>;

    /// A list that must have an item.
    fn filled_list(self, key: &str) -> Result<Vec<String>>;

    /// A block of single values, in order.
    fn pairs(self, key: &str) -> Result<Vec<(&'a str, &'a str)>>;

    /// The blocks of a list of tables, or else this one.
    fn tables(self, keys: &[&str]) -> Result<Vec<Block<'a>>>;

    /// A time zone; by default the machine's.
    fn zone(self, key: &str) -> Result<&'a str>;
}

impl<'a> Options<'a> for Block<'a> {
    fn spelling<'k>(self, names: &[&'k str]) -> &'k str {
        names.iter().find(|name| self.node(name).is_some()).unwrap_or(&names[0])
    }

    fn list(self, key: &str) -> Result<Vec<String>> {
        match self.node(key).map(|node| &node.value) {
            Some(Value::Text { text, .. }) => Ok(serde_json::from_str(text).unwrap_or_else(|_| {
                text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
            })),
            _ => Ok(self.texts(key)?.into_iter().map(str::to_owned).collect()),
        }
    }

    fn filled_list(self, key: &str) -> Result<Vec<String>> {
        self.need(key, |block, key| Ok(Some(block.list(key)?).filter(|list| !list.is_empty())))
    }

    fn pairs(self, key: &str) -> Result<Vec<(&'a str, &'a str)>> {
        let Some(block) = self.block(key)? else { return Ok(Vec::new()) };
        block.entries().iter().map(|entry| Ok((entry.key.as_str(), block.need(&entry.key, Block::text)?))).collect()
    }

    fn tables(self, keys: &[&str]) -> Result<Vec<Block<'a>>> {
        let tables = self.blocks(self.spelling(keys))?;
        Ok(if tables.is_empty() { vec![self] } else { tables })
    }

    fn zone(self, key: &str) -> Result<&'a str> {
        let zone = self.text(key)?.unwrap_or("local");
        self.blame(key, zone.parse::<Zone>().map(|_| zone))
    }
}

/// Decodes the logins that `shade.identifier` says are in Base64.
pub fn decode_secrets(root: &mut Node) -> Result<()> {
    let document = Document::new(root.clone());
    let Some(env) = document.root()?.block("env")? else { return Ok(()) };
    let Some(cipher) = env.text("shade.identifier")?.filter(|name| !name.eq_ignore_ascii_case("default")) else {
        return Ok(());
    };
    let mut names = env.list("shade.options")?;
    names.extend(["username", "password", "auth", "token"].map(str::to_owned));
    let Value::Map(sections) = &mut root.value else { return Ok(()) };
    for section in sections {
        let Value::List(plugins) = &mut section.node.value else { continue };
        for plugin in plugins {
            let Value::Map(options) = &mut plugin.value else { continue };
            for option in options.iter_mut().filter(|option| names.contains(&option.key)) {
                let Value::Text { text, plain } = &mut option.node.value else { continue };
                // Any other is a plugin of the user's own.
                if !cipher.eq_ignore_ascii_case("base64") {
                    let message = format!("graphferry cannot decode `{}` with `{cipher}`", option.key);
                    return option.at.refuse(message, "pass it as a variable, and remove `shade.identifier`");
                }
                let Some(clear) = BASE64_STANDARD.decode(&text).ok().and_then(|it| String::from_utf8(it).ok()) else {
                    let message = format!("`{}` is not Base64", option.key);
                    return option.at.refuse(message, "encode it, or remove `shade.identifier`");
                };
                (*text, *plain) = (clear, false);
            }
        }
    }
    Ok(())
}
