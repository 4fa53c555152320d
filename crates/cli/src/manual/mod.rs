//! What the program says of itself besides `--help`: the connectors' options, the man page and completions.
//!
//! All of it is made from the definition of the command line and the connectors' references, as are the tables under
//! `docs/`.

#[cfg(test)]
mod docs;
mod man;

use std::sync::LazyLock;

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use comfy_table::{ContentArrangement, Table, presets};
use graphferry_connector::{OptionEntry, Reference};
use graphferry_model::Result;
pub use man::man_page;
use regex::Regex;

use crate::args::Cli;
use crate::connectors;

/// The width that `--help` keeps to as well.
const WIDTH: u16 = 120;

/// The options of the connector of a scheme, or the list of connectors.
pub fn options(scheme: Option<&str>) -> Result<String> {
    let Some(scheme) = scheme else {
        let lines = connectors::references().into_iter().map(|(it, schemes)| [it.name.to_owned(), schemes.join(", ")]);
        return Ok(format!(
            "Connectors and their schemes:\n{}\n\nFor the options of one: graphferry options NAME\n",
            table(lines)
        ));
    };
    let Reference { groups, .. } = connectors::reference(scheme)?;
    let groups = groups.iter().map(|group| {
        format!(
            "{}:\n{}\n",
            group.title,
            table(group.entries.iter().map(|entry| [entry.names.join(", "), meaning(entry)]))
        )
    });
    Ok(groups.collect::<Vec<_>>().join("\n"))
}

/// A script that teaches a shell the commands and flags.
pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "graphferry", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

fn table(lines: impl Iterator<Item = [String; 2]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);
    table.add_rows(lines);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((2, 0)));
    table.trim_fmt()
}

/// What an option does and its default, as plain text.
fn meaning(OptionEntry { meaning, default, .. }: &OptionEntry) -> String {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[([^\]]+)\]\([^)]+\)").expect("the pattern is valid"));
    let text = if default.is_empty() { (*meaning).to_owned() } else { format!("{meaning} [default: {default}]") };
    LINK.replace_all(&text, "$1").replace("**", "")
}

/// The commands and flags, as they are defined.
struct CommandLine(Command);

impl CommandLine {
    fn new() -> Self {
        let mut program = Cli::command().disable_help_subcommand(true);
        program.build();
        Self(program)
    }

    /// The ways to call a command, without the program's name.
    fn usage(command: &Command) -> Vec<String> {
        let usage = command.clone().render_usage().to_string();
        let forms = usage.lines().filter_map(|line| line.split_once("graphferry "));
        forms.map(|(_, form)| form.replace(" [OPTIONS]", "").replace(['<', '>'], "")).collect()
    }

    /// Whether at least half of the commands have this very flag.
    fn is_shared(&self, flag: &Arg) -> bool {
        let has_it = |command: &&Command| {
            command.get_arguments().any(|other| other.get_id() == flag.get_id() && other.get_help() == flag.get_help())
        };
        2 * self.0.get_subcommands().filter(has_it).count() >= self.0.get_subcommands().count()
    }

    fn shared_flags(&self) -> impl Iterator<Item = &Arg> {
        self.0.find_subcommand("run").into_iter().flat_map(flags).filter(|flag| self.is_shared(flag))
    }

    fn own_flags<'a>(&'a self, command: &'a Command) -> impl Iterator<Item = &'a Arg> {
        flags(command).filter(|flag| !self.is_shared(flag))
    }
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !arg.is_positional() && !arg.is_hide_set() && arg.get_id() != "help")
}

/// A flag as it is typed, what it does, and its default.
fn describe(flag: &Arg) -> [String; 3] {
    let short = flag.get_short().map(|short| format!("-{short}"));
    let mut form = Vec::from_iter(short.into_iter().chain(flag.get_long().map(|long| format!("--{long}")))).join(", ");
    if flag.get_action().takes_values() {
        let values = flag.get_possible_values();
        let mut words: Vec<_> = values.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name()).collect();
        if words.is_empty() {
            words.extend(flag.get_value_names().into_iter().flatten().map(|name| name.as_str()));
        }
        form = format!("{form} {}", words.join("|"));
    }
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    let given = flag.get_default_values().first().filter(|_| flag.get_action().takes_values());
    match help.strip_suffix(']').and_then(|help| help.split_once(" [default: ")) {
        Some((meaning, default)) => [form, meaning.to_owned(), default.to_owned()],
        None => [form, help, given.map(|value| value.to_string_lossy().into_owned()).unwrap_or_default()],
    }
}
