//! Asks graphd about the shapes that only it can check. storaged would store a bad one, and never give it back.

use graphferry_model::RowError;

use super::cells::Data;
use super::elements::MAX_ROW_TEXT;
use super::literal::literal;
use super::{Elements, geography, shown};
use crate::wire::{Failure, Graphd, Value};

/// The most shapes in one question.
const SHAPES: usize = 1000;

impl Elements<'_> {
    /// Rejects the rows with a shape that graphd finds invalid. Sends nothing unless there are polygons, or lines
    /// across half the earth. Must come before rows are written in any way that passes graphd by.
    pub fn prove(&mut self, graphd: &Graphd) -> Result<(), Failure> {
        let mut errors = Vec::new();
        for (column, cells) in self.columns.iter().enumerate() {
            let Data::Geography(shapes) = &cells.data else { continue };
            let doubted = self.good.iter().filter_map(|row| Some((*row, shapes[*row].as_ref()?)));
            let mut doubted = doubted.filter(|(_, shape)| geography::needs_proof(shape)).peekable();
            while doubted.peek().is_some() {
                let (mut statement, mut asked) = (b"YIELD ".to_vec(), Vec::new());
                while let Some((row, shape)) = doubted.next_if(|(_, shape)| {
                    asked.is_empty()
                        || (asked.len() < SHAPES && statement.len() + geography::most_text(shape) <= MAX_ROW_TEXT)
                }) {
                    statement.extend((!asked.is_empty()).then_some(b','));
                    literal(&cells.value(row), &mut statement);
                    statement.extend(format!(" IS NULL AS c{}", asked.len()).bytes());
                    asked.push((row, shape));
                }
                let answer = graphd.execute(statement)?;
                let verdicts = answer.rows()?.pop().unwrap_or_default();
                for (at, (row, shape)) in asked.into_iter().enumerate() {
                    if verdicts.get(at) != Some(&Value::Bool(false)) {
                        let mut text = Vec::new();
                        geography::print(shape, &mut text);
                        let reason = format!(
                            "cannot hold {}: on the sphere, it crosses itself, repeats a point or joins opposite points",
                            shown(text)
                        );
                        errors.push(RowError::new(row, reason).in_column(self.property(column)));
                    }
                }
            }
        }
        self.reject(errors);
        Ok(())
    }
}
