//! The man page.

use clap::{Arg, Command};
use roff::{Roff, bold, roman};

use super::{CommandLine, describe, meaning};
use crate::connectors;

/// One page with every command, flag and option.
pub fn man_page() -> String {
    let line = CommandLine::new();
    let mut page = Roff::new();
    page.control("TH", ["GRAPHFERRY", "1", "\"\"", concat!("graphferry ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman(format!("graphferry - {}", about(&line.0)))]);
    page.control("SH", ["SYNOPSIS"]).text([bold("graphferry"), roman(" COMMAND [FLAGS] ARGUMENTS")]);
    page.control("SH", ["DESCRIPTION"]);
    after_help(&mut page, &line.0);

    page.control("SH", ["COMMANDS"]);
    for command in line.0.get_subcommands() {
        page.control("SS", [command.get_name()]);
        for form in CommandLine::usage(command) {
            page.text([bold(format!("graphferry {form}"))]).control("br", []);
        }
        page.control("PP", []).text([roman(about(command))]);
        line.own_flags(command).for_each(|own| flag(&mut page, own));
        after_help(&mut page, command);
    }
    page.control("SH", ["FLAGS"]).text([roman("Most commands take these; --help lists those of each.")]);
    line.shared_flags().for_each(|shared| flag(&mut page, shared));

    page.control("SH", ["OPTIONS OF ENDPOINTS"]).text([roman("They follow an endpoint, as ?NAME=VALUE&NAME=VALUE.")]);
    for (reference, _) in connectors::references() {
        for group in reference.groups {
            page.control("SS", [format!("{}: {}", reference.name, group.title).as_str()]);
            group.entries.iter().for_each(|entry| item(&mut page, entry.names.join(", "), meaning(entry)));
        }
    }
    page.control("SH", ["SEE ALSO"]).text([roman("The manual, in share/doc/graphferry of the release archive.")]);
    // troff reads only ASCII.
    let spelled = |c: char| if c.is_ascii() { c.to_string() } else { format!("\\[u{:04X}]", u32::from(c)) };
    page.render().chars().map(spelled).collect()
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// The examples and lists that end a help text, with their lines as they are.
fn after_help(page: &mut Roff, command: &Command) {
    if let Some(text) = command.get_after_help() {
        page.control("PP", []).control("nf", []).text([roman(text.to_string())]).control("fi", []);
    }
}

fn flag(page: &mut Roff, flag: &Arg) {
    let [form, meaning, default] = describe(flag);
    item(page, form, if default.is_empty() { meaning } else { format!("{meaning} [default: {default}]") });
}

fn item(page: &mut Roff, term: String, text: String) {
    page.control("TP", []).text([bold(term)]).text([roman(text)]);
}
