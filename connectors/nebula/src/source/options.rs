//! The options of a source.

use std::str::FromStr;

use graphferry_connector::Options;
use graphferry_model::{Error, Result, Table, Type};

use crate::schema::{Kind, Label};

/// Which daemons rows are read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Path {
    Auto,
    Direct,
    Ngql,
}

impl FromStr for Path {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "direct" => Ok(Self::Direct),
            "ngql" => Ok(Self::Ngql),
            _ => Err("choose from `auto`, `direct` and `ngql`"),
        }
    }
}

pub struct Settings {
    pub path: Path,
    /// Edges are told apart by their ranks, whatever key their type was loaded with.
    pub ranks: bool,
    /// Each `LABEL.PROPERTY` of a string that holds bytes.
    binary: Vec<String>,
}

impl Settings {
    pub fn take(options: &mut Options) -> Result<Self> {
        // One named connection serves both directions.
        options.remove("write");
        let path = options.take("read")?.unwrap_or(Path::Auto);
        let binary: String = options.take("binary")?.unwrap_or_default();
        let binary = binary.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Ok(Self { path, ranks: options.take("ranks")?.unwrap_or(false), binary })
    }

    /// Makes the columns that `binary` names bytes.
    pub fn mark_binary(&self, tables: &mut [Table], labels: &[Label]) -> Result<()> {
        let mut strings = Vec::new();
        for (Table { name, columns, .. }, label) in tables.iter_mut().zip(labels) {
            let is_string = |name: &str| {
                label
                    .property(name)
                    .is_some_and(|property| matches!(property.kind, Kind::String | Kind::FixedString(_)))
            };
            for column in columns.iter_mut().filter(|column| is_string(&column.name)) {
                let path = format!("{name}.{}", column.name);
                if self.binary.contains(&path) {
                    column.ty = Type::Bytes;
                }
                strings.push(path);
            }
        }
        let unknown = self.binary.iter().find(|name| !strings.contains(name));
        unknown.map_or(Ok(()), |name| Err(Error::unknown("string property", name, &strings).context("option `binary`")))
    }
}
