//! A statement that writes one row, with the places of its values.

use graphferry_model::{Error, Result};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::database::find_named;

/// The text of a statement, cut at its parameters.
pub struct Statement {
    /// Each parameter's column, after the text that comes before it.
    places: Vec<(String, usize)>,
    tail: String,
}

impl Statement {
    /// Finds `?`, which is the next of the columns, and `:name`. Neither counts inside quotes or comments.
    pub fn parse(sql: &str, dialect: &dyn Dialect, columns: &[&str]) -> Result<Self> {
        let sql = sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
        let tokens = Tokenizer::new(dialect, sql).tokenize_with_location();
        let tokens = tokens.map_err(|cause| Error::usage(format!("cannot read the `statement`: {cause}")))?;
        let offset = |Location { line, column }| {
            let start: usize = sql.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
            start + sql[start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
        };
        let (mut places, mut done, mut marks) = (Vec::new(), 0, 0);
        for (index, token) in tokens.iter().enumerate() {
            let next = tokens.get(index + 1);
            let (column, end) = match (&token.token, next.map(|next| (&next.token, next.span.end))) {
                (Token::Question, _) => (None, token.span.end),
                (Token::Placeholder(mark), _) if mark == "?" => (None, token.span.end),
                (Token::Colon, Some((Token::Word(name), end))) => {
                    let numbered = Vec::from_iter(columns.iter().enumerate());
                    let found = find_named(&numbered, &name.value, |(_, name)| (**name).to_owned());
                    (Some(found.ok_or_else(|| Error::unknown("column", &name.value, columns))?.0), end)
                }
                _ => continue,
            };
            places.push((sql[done..offset(token.span.start)].to_owned(), column.unwrap_or(marks)));
            marks += usize::from(column.is_none());
            done = offset(end);
        }
        if places.is_empty() || ![0, columns.len()].contains(&marks) {
            let message = format!("the `statement` has {marks} `?`, and the rows have {} columns", columns.len());
            return Err(Error::usage(message).help("write a `?` for each column, or name them as in `:price`"));
        }
        Ok(Self { places, tail: sql[done..].to_owned() })
    }

    /// `HEAD VALUES (?, …) TAIL`.
    pub fn of_values(head: &str, count: usize, tail: &str) -> Self {
        let before = |column| if column == 0 { format!("{head} VALUES (") } else { ",".to_owned() };
        Self { places: (0..count).map(|column| (before(column), column)).collect(), tail: format!(") {tail}") }
    }

    /// Appends the statement, with what `value` appends for each column.
    pub fn push(&self, sql: &mut String, mut value: impl FnMut(&mut String, usize)) {
        for (before, column) in &self.places {
            sql.push_str(before);
            value(sql, *column);
        }
        // The line ends, since a comment can.
        sql.extend([&self.tail, "\n;"]);
    }

    /// If the parameters are just its `VALUES (…)`: the text before and after those parentheses, and their columns.
    pub fn around_values(&self) -> Option<(&str, Vec<usize>, &str)> {
        let head = self.places[0].0.trim_end().strip_suffix('(')?;
        let is_list = self.places[1..].iter().all(|(between, _)| between.trim() == ",");
        let columns = self.places.iter().map(|(_, column)| *column).collect();
        let tail = self.tail.trim_start().strip_prefix(')')?;
        // Other rows in the list, or other statements, would come once for all of ours.
        let is_alone = !tail.trim_start().starts_with(',') && !head.contains(';') && !tail.contains(';');
        (is_list && is_alone && head.trim_end().to_lowercase().ends_with("values")).then_some((head, columns, tail))
    }
}

#[cfg(test)]
mod tests {
    use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect};

    use super::*;

    fn filled(sql: &str, dialect: &dyn Dialect) -> Result<String> {
        let mut filled = String::new();
        Statement::parse(sql, dialect, &["a", "b"])?.push(&mut filled, |sql, column| sql.push_str(["A", "B"][column]));
        Ok(filled.replace("\n;", ""))
    }

    #[test]
    fn only_parameters_are_filled() {
        let mysql = filled("insert into `é?` -- ?\n values ('\\'?', ?,?);", &MySqlDialect {});
        assert_eq!(mysql.unwrap(), "insert into `é?` -- ?\n values ('\\'?', A,B)");
        let postgres = filled("update t set x = :B::int, y = $$:a ?$$ where z = :a", &PostgreSqlDialect {});
        assert_eq!(postgres.unwrap(), "update t set x = B::int, y = $$:a ?$$ where z = A");
        assert_eq!(filled("values(?,?)", &PostgreSqlDialect {}).unwrap(), "values(A,B)");
        let message = |sql| filled(sql, &MySqlDialect {}).unwrap_err().message;
        assert_eq!(message("values (?)"), "the `statement` has 1 `?`, and the rows have 2 columns");
        assert_eq!(message("values (:c)"), "unknown column `c`");
    }
}
