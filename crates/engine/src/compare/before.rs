//! The `before` statements of a first sync. Those of a nightly reload often empty the target, and a sync deletes only
//! what it has written.

use graphferry_connector::Sink;
use graphferry_model::Result;

use super::scope::is_empty;
use crate::env::Env;

/// With these, the statements of SQL, nGQL, Cypher, Gremlin and HugeGraph remove data.
const REMOVING: [&str; 5] = ["drop", "delete", "truncate", "clear", "remove"];

/// Runs the statements, or none if one could remove something: those that follow it count on that.
pub fn run(env: &Env, sink: &dyn Sink, statements: &[String]) -> Result<()> {
    if let Some(word) = statements.iter().find_map(|statement| removing_word(statement))
        && may_hold_data(env)?
    {
        env.host.monitor.note(&format!(
            "the statements before the load are left out, since a sync deletes only what it wrote and they have \
             `{word}`; to start from what they make, `run` the job once"
        ));
        return Ok(());
    }
    statements.iter().try_for_each(|statement| env.check_stop().and_then(|()| env.execute(sink, statement)))
}

/// Only a graph can tell that it has none.
fn may_hold_data(env: &Env) -> Result<bool> {
    // A sink can remember its labels, which the statements are about to change.
    let sink = env.sink()?;
    let has_rows = |any, table| Ok(any || !is_empty(env, &*sink, table)?);
    env.retry(|| sink.describe())?.iter().try_fold(!sink.traits().graph, has_rows)
}

/// The word with which a statement can remove data.
fn removing_word(statement: &str) -> Option<&str> {
    statement.split(';').find_map(|command| {
        let words = command.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let is = |word: &str, any: &[&str]| any.iter().any(|one| word.eq_ignore_ascii_case(one));
        match words[..] {
            [first, _, third, ..] if is(first, &["create"]) && is(third, &["replace"]) => Some(third),
            // In a definition, they are names or part of `ON DELETE`.
            [first, ..] if is(first, &["create"]) => None,
            _ => words.into_iter().find(|word| is(word, &REMOVING)),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_that_remove_data_are_known_in_each_language() {
        let cases = [
            ("CREATE SPACE IF NOT EXISTS s(vid_type=int);\nUSE s; DROP TAG IF EXISTS t", Some("DROP")),
            ("truncate table item", Some("truncate")),
            ("CREATE OR REPLACE TABLE item (id int)", Some("REPLACE")),
            ("MATCH (n) DETACH DELETE n", Some("DELETE")),
            ("g.V().drop()", Some("drop")),
            ("clear all data", Some("clear")),
            (r#"remove edgelabels {"name": "knows"}"#, Some("remove")),
            ("CREATE TABLE link (item int REFERENCES item ON DELETE CASCADE)", None),
            ("ALTER TAG item ADD (drop_rate int); :sleep 1", None),
        ];
        for (statement, word) in cases {
            assert_eq!(removing_word(statement), word, "{statement}");
        }
    }
}
