//! Finds the same parts in DataX's layout and in DataWorks'.

use graphferry_dialect::Block;
use graphferry_model::{Error, Result};

/// The parts of a job.
pub struct Layout<'a> {
    pub root: Block<'a>,
    pub is_dataworks: bool,
    pub setting: Option<Block<'a>>,
    pub reader: Plugin<'a>,
    pub writer: Plugin<'a>,
    pub transformers: Vec<Block<'a>>,
    /// How many further pairs of a reader and a writer there are, which DataX never runs.
    pub left_out: usize,
}

/// A reader or a writer.
pub struct Plugin<'a> {
    pub step: Block<'a>,
    /// The key of its name.
    key: &'static str,
    /// What its layout adds to a name such as `gdb`.
    suffix: &'static str,
}

impl<'a> Layout<'a> {
    pub fn of(root: Block<'a>) -> Result<Self> {
        match root.block("job")? {
            Some(job) => Self::of_datax(root, job),
            None if root.node("steps").is_some() => Self::of_dataworks(root),
            None => root.refuse("job", "this has neither DataX's `job` nor DataWorks' `steps`", "add one of them"),
        }
    }

    fn of_datax(root: Block<'a>, job: Block<'a>) -> Result<Self> {
        job.forbid(&["preHandler", "postHandler"], "run it as a step of its own, before or after the job")?;
        let contents = job.blocks("content")?;
        let Some(content) = contents.first() else {
            return job.refuse(
                "content",
                "the job has no `content`",
                r#"write "content": [{"reader": …, "writer": …}]"#,
            );
        };
        let plugin = |suffix| Ok::<_, Error>(Plugin { step: content.need(suffix, Block::block)?, key: "name", suffix });
        Ok(Self {
            root,
            is_dataworks: false,
            setting: job.block("setting")?,
            reader: plugin("reader")?,
            writer: plugin("writer")?,
            transformers: content.blocks("transformer")?,
            left_out: contents.len() - 1,
        })
    }

    fn of_dataworks(root: Block<'a>) -> Result<Self> {
        // With one reader and one writer, these have nothing to decide.
        let _ = (root.whole("order"), root.node("type"), root.node("version"));
        let (mut readers, mut writers) = (Vec::new(), Vec::new());
        for step in root.blocks("steps")? {
            step.node("name");
            let plugin = Plugin { step, key: "stepType", suffix: "" };
            match step.need("category", Block::text)? {
                "reader" => readers.push(plugin),
                "writer" => writers.push(plugin),
                _ if step.whole("parameter.nodes").is_some() && step.items("parameter.nodes").is_empty() => {}
                _ if step.node("parameter").is_none_or(|parameter| parameter.entries().is_empty()) => {}
                _ => {
                    let help = "do its work in the reader's query, or under `compute:` in the output of `convert`";
                    return step.refuse("category", "a step that processes rows is not supported", help);
                }
            }
        }
        let only = |mut plugins: Vec<Plugin<'a>>, category| match plugins.pop() {
            Some(plugin) if plugins.is_empty() => Ok(plugin),
            _ => root.refuse("steps", format!("a job has one step whose `category` is {category}"), "keep exactly one"),
        };
        Ok(Self {
            root,
            is_dataworks: true,
            setting: root.block("setting")?,
            reader: only(readers, "reader")?,
            writer: only(writers, "writer")?,
            transformers: Vec::new(),
            left_out: 0,
        })
    }
}

impl<'a> Plugin<'a> {
    /// Its entry in a list of plugins by their short names.
    pub fn among<T: Copy>(&self, what: &str, known: &[(&str, T)]) -> Result<T> {
        let name = self.step.need(self.key, Block::text)?;
        let names: Vec<_> = known.iter().map(|(short, _)| format!("{short}{}", self.suffix)).collect();
        match names.iter().position(|known| known.eq_ignore_ascii_case(name)) {
            Some(index) => Ok(known[index].1),
            None => {
                self.step.refuse(self.key, format!("unknown {what} `{name}`"), format!("known: {}", names.join(", ")))
            }
        }
    }

    pub fn parameter(&self) -> Result<Block<'a>> {
        self.step.need("parameter", Block::block)
    }
}

/// DataX's ways with a block's values.
pub trait Parameters<'a>: Copy {
    /// Text that is not empty. Forms leave `""` where nothing was filled in.
    fn filled(self, key: &str) -> Result<Option<&'a str>>;

    /// A number, unless it is such a blank.
    fn count<T: std::str::FromStr>(self, key: &str) -> Result<Option<T>>;

    /// One of some words, in their own letter case.
    fn exactly(self, key: &str, known: &[&'static str]) -> Result<Option<&'static str>>;

    /// Refuses keys that would change the data, unless they are empty or `false`.
    fn forbid(self, keys: &[&str], help: &str) -> Result<()>;
}

impl<'a> Parameters<'a> for Block<'a> {
    fn filled(self, key: &str) -> Result<Option<&'a str>> {
        Ok(self.text(key)?.filter(|text| !text.is_empty()))
    }

    fn count<T: std::str::FromStr>(self, key: &str) -> Result<Option<T>> {
        self.filled(key)?.map_or(Ok(None), |_| self.number(key))
    }

    fn exactly(self, key: &str, known: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(text) = self.filled(key)? else { return Ok(None) };
        match known.iter().find(|word| **word == text) {
            Some(word) => Ok(Some(word)),
            None => {
                self.refuse(key, format!("`{key}` cannot be `{text}`"), format!("write one of {}", known.join(", ")))
            }
        }
    }

    fn forbid(self, keys: &[&str], help: &str) -> Result<()> {
        let is_set = |key: &&&str| {
            self.whole(key).is_some_and(|node| {
                !matches!(graphferry_dialect::json::print(node).trim_matches('"'), "" | "false" | "[]" | "{}")
            })
        };
        keys.iter().find(is_set).map_or(Ok(()), |key| self.refuse(key, format!("`{key}` is not supported"), help))
    }
}
