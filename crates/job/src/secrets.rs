//! Keeps passwords and tokens out of whatever is stored or shown.

use graphferry_connector::{AddressParts, is_secret_option};
use percent_encoding::percent_decode_str;

use crate::variables;

/// The environment variable that gives a secret which an endpoint lacks.
pub(crate) fn variable_for(option: &str) -> String {
    format!("GRAPHFERRY_{}", option.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// What replaces the value of a secret option.
pub(crate) fn stand_in(option: &str) -> String {
    format!("${{{}}}", variable_for(option))
}

/// Gives what replaces a secret, from the name of its option and its value.
pub(crate) type StandIn<'a> = &'a mut dyn FnMut(&str, &str) -> String;

/// The text without the numbers that tell our stand-ins apart.
pub(crate) fn unnumbered(text: &str) -> String {
    let mut plain = text.to_owned();
    for variable in variables::find(text).unwrap_or_default().iter().rev() {
        if let Some((name, number)) = variable.name.rsplit_once('_')
            && name.starts_with("GRAPHFERRY_")
            && number.parse::<u32>().is_ok()
        {
            plain.replace_range(variable.range.clone(), &format!("${{{name}}}"));
        }
    }
    plain
}

/// Whether a secret is written out, in whole or in part, and not only named by a variable.
fn is_literal(secret: &str) -> bool {
    let named = variables::find(secret).unwrap_or_default().into_iter();
    let named = named.filter(|variable| variable.default.is_none_or(str::is_empty));
    named.map(|variable| variable.range.len()).sum::<usize>() < secret.len()
}

/// Whether an option's value is a secret that is written out, or lists a URL with one.
pub(crate) fn shows_secret(option: &str, value: &str) -> bool {
    let has_secret = |text: &str| {
        let mut urls = text.split("://").skip(1).map(|rest| format!("any://{rest}"));
        // These can follow yet another URL, as in `s3://bucket?endpoint=http://host&secret_key=…`.
        let mut options = text.split('&').skip(1).filter_map(|pair| pair.split_once('='));
        urls.any(|url| redact_url(&url) != url)
            || (text.contains("://") && options.any(|(name, value)| is_secret_option(name) && is_literal(value)))
    };
    match is_secret_option(option) {
        true => is_literal(value),
        false => has_secret(&percent_decode_str(value).decode_utf8_lossy()),
    }
}

/// The URL without a literal password, and with stand-ins for its secret options.
pub(crate) fn redact_url(url: &str) -> String {
    replace_in_url(url, &mut |option, _| stand_in(option))
}

/// The URL with what `replace` gives for each secret. The usual variable of a password need not be named.
pub(crate) fn replace_in_url(url: &str, replace: StandIn) -> String {
    // A default can be a whole URL, with secrets of its own.
    let mut url = url.to_owned();
    for variable in variables::find(&url.clone()).unwrap_or_default().iter().rev() {
        if variable.default.is_some_and(|default| redact_url(default) != default) {
            let default = redact_url(variable.default.unwrap_or_default());
            let default = if default.contains("${") { String::new() } else { format!(":-{default}") };
            url.replace_range(variable.range.clone(), &format!("${{{}{default}}}", variable.name));
        }
    }
    let masked = variables::masked(&url);
    let parts = AddressParts::of(&masked);
    if let Some(options) = parts.options {
        let mut end = options.end;
        for pair in masked[options].rsplit('&') {
            let start = end - pair.len();
            if let Some((name, value)) = pair.split_once('=')
                && shows_secret(name, &url[end - value.len()..end])
            {
                let shown = replace(name, &url[end - value.len()..end]);
                url.replace_range(end - value.len()..end, &shown);
            }
            end = start - 1;
        }
    }
    if let Some(password) = parts.password.filter(|password| is_literal(&url[password.clone()])) {
        let shown = Some(replace("password", &url[password.clone()])).filter(|shown| *shown != stand_in("password"));
        url.replace_range(password.start - 1..password.end, &shown.map(|it| format!(":{it}")).unwrap_or_default());
    }
    url
}

/// A message without the secrets of the URLs in it.
pub fn hide_secrets(message: &str) -> String {
    let hide = |word: &str| {
        let Some(mark) = word.find("://") else { return word.to_owned() };
        let start = word[..mark].trim_end_matches(|c: char| c.is_ascii_alphanumeric()).len();
        let end = word.trim_end().trim_end_matches(['\'', '"', '`']).len().max(mark);
        format!("{}{}{}", &word[..start], redact_url(&word[start..end]), &word[end..])
    };
    message.split_inclusive(char::is_whitespace).map(hide).collect()
}

/// Where a secret could start in a line of a job file. The line may be broken, so this errs on the early side.
pub(crate) fn start_in(line: &str) -> Option<usize> {
    let login = line.find("://").filter(|at| line[*at..].contains('@')).map(|at| at + "://".len());
    let mut end = 0;
    let key = line.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').find_map(|word| {
        end += word.len();
        // A mistyped name is a likely cause of the error, and its value is no less secret.
        let lower = word.to_lowercase();
        let hints = ["pasw", "passw", "pwd", "pswd", "passphrase", "keydata", "privatekey", "accesskey", "credentials"];
        let secret = is_secret_option(word) || hints.iter().any(|hint| lower.contains(hint));
        (secret || lower.trim_end_matches([':', '=', '"']) == "pass").then_some(end)
    });
    login.into_iter().chain(key).min()
}
