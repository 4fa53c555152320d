//! The rows of one table on their way from a source to a sink.

use graphferry_dialect::sql;
use graphferry_job::tree::Position;
use graphferry_job::{Endpoint, Label, Mapping, Properties};
use graphferry_model::{Column, Error, Result, Table, Type, cast};
use graphferry_sql::Expression;

use crate::schema::{Schema, TableId};
use crate::types::{Declared, spell};

#[derive(Clone)]
pub struct Flow {
    /// Its name and keys, and the columns that its source declared.
    pub schema: Schema,
    /// The source's plugin.
    pub plugin: &'static str,
    /// Where that is in the file.
    pub at: Position,
    /// What the job sees.
    pub fields: Vec<Field>,
    /// The column that says `INSERT`, `UPDATE_BEFORE`, `UPDATE_AFTER` or `DELETE`, unless all rows are inserts.
    pub kind: Option<String>,
    pub reading: Reading,
    /// The source has tables that are yet to be seen, and gives them all the label that it is told.
    pub is_found_by_label: bool,
    /// The source goes through all of its tables to read one.
    pub scans_all_tables: bool,
    /// Its source, and what is computed and filtered so far.
    pub mapping: Mapping,
    /// The columns that the mapping has. A field's own can have another name, since none is ever replaced.
    columns: Vec<Column>,
    /// How many columns were computed when the filter was last set.
    computed_before_filter: usize,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub column: String,
    pub ty: Type,
}

/// Whether a source can be read again for another target.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Repeatable,
    /// It never ends, or its position moves as it is read.
    Once,
    /// The same, and the next run of the job counts on that.
    Committed,
}

impl Flow {
    /// A flow without fields, from a source with these columns.
    pub fn new(source: Endpoint, schema: Schema, columns: Vec<Column>) -> Self {
        Self {
            schema,
            plugin: "",
            at: Position(1, 1),
            fields: Vec::new(),
            kind: None,
            reading: Reading::Repeatable,
            is_found_by_label: false,
            scans_all_tables: false,
            mapping: Mapping { source: Some(source), ..Mapping::default() },
            columns,
            computed_before_filter: 0,
        }
    }

    /// All of a table that a source has described.
    pub fn of_table(source: Endpoint, id: TableId, table: &Table) -> Self {
        let mut flow = Self::new(source, Schema { id, ..Schema::default() }, table.columns.clone());
        flow.schema.primary_key.columns.clone_from(&table.primary_key);
        flow.fields = table.columns.iter().map(|column| Field::of(&column.name, column)).collect();
        flow
    }

    /// A field for one of the source's columns, which has this type there.
    pub fn read(&mut self, name: &str, column: &str, ty: Type) -> Field {
        self.columns.retain(|known| known.name != column);
        self.columns.push(Column::new(column, ty.clone()));
        Field { name: name.to_owned(), column: column.to_owned(), ty }
    }

    /// Gives fields to the declared columns of a source that has its own idea of their types, as JSON does.
    pub fn read_declared(&mut self) -> Result<()> {
        let declared = self.schema.columns.clone();
        for column in &declared {
            self.read(&column.name, &column.name, Type::Text);
        }
        for column in declared {
            let field = match column.ty.native() {
                _ if column.ty == Declared::Null => self.compute(&column.name, "CAST(NULL AS string)")?,
                // A row can declare only some of an object's keys.
                ty if column.ty.has_rows() => {
                    self.mapping.types.insert(column.name.clone(), Type::Text);
                    let sql = format!("declared_json({}, {})", sql::name(&column.name), sql::text(&ty.to_string()));
                    self.add(&column.name, &sql, Some(&ty))?
                }
                ty => {
                    // From text a float takes the nearest value, whereas a double would have to be one exactly.
                    let first = if ty == Type::Float32 { Type::Text } else { ty.clone() };
                    self.mapping.types.insert(column.name.clone(), first.clone());
                    let field = self.read(&column.name, &column.name, first);
                    self.convert(&field, &ty)?
                }
            };
            self.fields.push(field);
        }
        Ok(())
    }

    pub fn field(&self, name: &str) -> Result<Field> {
        let found = self.fields.iter().find(|field| field.name == name).cloned();
        found.ok_or_else(|| Error::unknown("field", name, self.names()))
    }

    pub fn select(&self, names: &[String]) -> Result<Vec<Field>> {
        names.iter().map(|name| self.field(name)).collect()
    }

    pub fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.name.as_str()).collect()
    }

    /// Puts a field in the place of the one with its name, or else last.
    pub fn set(&mut self, field: Field) {
        match self.fields.iter_mut().find(|known| known.name == field.name) {
            Some(known) => *known = field,
            None => self.fields.push(field),
        }
    }

    /// A field, not yet among the flow's, with the value of SQL over the columns.
    pub fn compute(&mut self, name: &str, sql: &str) -> Result<Field> {
        match self.columns.iter().find(|column| sql::name(&column.name) == sql) {
            Some(column) => Ok(Field::of(name, column)),
            None => self.add(name, sql, None),
        }
    }

    /// The field as another type. A value that this would change rejects its row.
    pub fn convert(&mut self, field: &Field, ty: &Type) -> Result<Field> {
        if field.ty == *ty {
            return Ok(field.clone());
        }
        if !cast::is_possible(&field.ty, ty) {
            let message =
                format!("`{}` is of type {}, which cannot become {}", field.name, spell(&field.ty), spell(ty));
            return Err(Error::usage(message).help("convert it with a Sql transform"));
        }
        self.add(&field.name, &field.sql(), Some(ty))
    }

    /// The field with a function applied, whose other `arguments` are text.
    pub fn call(&mut self, field: &Field, function: &str, arguments: &[&str]) -> Result<Field> {
        let arguments: String = arguments.iter().map(|text| format!(", {}", sql::text(text))).collect();
        self.compute(&field.name, &format!("{function}({}{arguments})", field.sql()))
    }

    /// The field as Java's `toString` gives it.
    pub fn printed(&mut self, field: &Field) -> Result<Field> {
        if field.ty == Type::Text { Ok(field.clone()) } else { self.call(field, "java_text", &[]) }
    }

    /// A column of its own, even for SQL that only names one.
    pub fn add(&mut self, name: &str, sql: &str, declared: Option<&Type>) -> Result<Field> {
        let computed = self.check(sql)?;
        let stem = name.trim_start_matches('~');
        let is_free = |name: &String| !self.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let free = (2..).map(|number| format!("{stem}#{number}")).find(is_free).unwrap_or_default();
        let column = Column::new(free, declared.unwrap_or(computed.ty()).clone());
        self.mapping.compute.insert(column.name.clone(), sql.to_owned());
        self.mapping.types.extend(declared.map(|ty| (column.name.clone(), ty.clone())));
        let field = Field::of(name, &column);
        self.columns.push(column);
        Ok(field)
    }

    fn check(&self, sql: &str) -> Result<Expression> {
        let expression = Expression::new(sql, &self.columns)?;
        if expression.inputs().iter().any(|input| self.mapping.unfold.contains(input)) {
            return Err(Error::usage("nothing can be computed from the items of a list that is exploded")
                .help("compute the list first, or write these rows to a file and read that with a second job"));
        }
        Ok(expression)
    }

    /// The field for the items of a list, each of which gets a row.
    pub fn unfold(&mut self, list: &Field) -> Result<Field> {
        let (Type::List(item) | Type::Set(item)) = &list.ty else {
            return Err(Error::usage(format!("`{}` is of type {}, and not an array", list.name, spell(&list.ty))));
        };
        // Lists unfold side by side, so each is made as long as all their combinations.
        let (compute, new) = (&mut self.mapping.compute, list.sql());
        let first = self.mapping.unfold.first().and_then(|first| compute.get(first));
        let sql = first.map_or(new.clone(), |first| format!("pair_seconds({first}, {new})"));
        for name in &self.mapping.unfold {
            let earlier = compute.shift_remove(name).unwrap_or_default();
            compute.insert(name.clone(), format!("pair_firsts({earlier}, {new})"));
        }
        let own = self.add(&list.name, &sql, None)?;
        self.mapping.unfold.push(own.column.clone());
        Ok(self.read(&list.name, &own.column, Type::clone(item)))
    }

    /// Keeps only the rows that meet a condition.
    pub fn keep(&mut self, condition: &str) -> Result<()> {
        if *self.check(condition)?.ty() != Type::Bool {
            return Err(Error::usage("this condition is not true or false").help("compare it with something"));
        }
        self.mapping.filter = Some(match self.mapping.filter.take() {
            None => condition.to_owned(),
            Some(earlier) => {
                // What a condition needs is computed before any row is dropped, and must not fail on those that were.
                let passed = self.add("passed", &earlier, None)?.column;
                let (compute, first) = (&mut self.mapping.compute, self.computed_before_filter);
                compute.move_index(compute.len() - 1, first);
                let guarded = |sql: &str| format!("CASE WHEN {} THEN {sql} END", sql::name(&passed));
                compute.values_mut().skip(first + 1).for_each(|sql| *sql = guarded(sql));
                guarded(condition)
            }
        });
        self.computed_before_filter = self.mapping.compute.len();
        Ok(())
    }

    /// The kind of each row, in SQL.
    pub fn kind_sql(&self) -> String {
        self.kind.as_deref().map_or("'INSERT'".to_owned(), sql::name)
    }

    /// Has rows of the kind `DELETE` delete. Those before an update do so too, or else are left out.
    pub fn follow_kinds(&mut self, before_deletes: bool) -> Result<()> {
        let Some(kind) = self.kind.as_deref().map(sql::name) else { return Ok(()) };
        if !before_deletes {
            self.keep(&format!("{kind} <> 'UPDATE_BEFORE'"))?;
        }
        let op = format!("CASE WHEN {kind} IN ('DELETE', 'UPDATE_BEFORE') THEN 'delete' ELSE 'upsert' END");
        self.mapping.op = Some(self.add("op", &op, None)?.column);
        Ok(())
    }

    /// The mapping that writes these fields under a label.
    pub fn write(&self, label: impl ToString, fields: &[Field]) -> Mapping {
        let properties = fields.iter().map(|field| (field.name.clone(), field.column.clone()));
        let source = self.mapping.source.clone();
        let source = source.map(|it| if self.is_found_by_label { it.with("label", label.to_string()) } else { it });
        let (label, properties) = (Some(Label::Fixed(label.to_string())), Some(Properties(properties.collect())));
        Mapping { label, source, properties, ..self.mapping.clone() }
    }

    /// A sink's option with the placeholders for this table filled in. Other names stay.
    pub fn fill(&self, text: &str) -> Result<String> {
        let mut pieces = text.split("${");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (inside, rest) = piece.split_once('}').unwrap_or(("", piece));
            let (name, default) = inside.split_once(':').map_or((inside, None), |(name, it)| (name, Some(it.trim())));
            match self.placeholder(name).map(|value| value.filter(|it| !it.is_empty()).or(default.map(str::to_owned))) {
                None => filled.extend(["${", piece]),
                Some(Some(value)) => filled.extend([&value, rest]),
                Some(None) if name.contains("key") => filled.push_str(rest),
                Some(None) => {
                    let message = format!("the table `{}` has nothing for ${{{name}}}", self.schema.id);
                    return Err(Error::usage(message).help(format!("give a default, as in ${{{name}:other}}")));
                }
            }
        }
        Ok(filled)
    }

    /// A list with placeholders, each of which can stand for several items.
    pub fn fill_list(&self, items: Vec<String>) -> Result<Vec<String>> {
        let mut filled = Vec::new();
        for item in items {
            match self.fill(&item)? {
                same if same == item => filled.push(same),
                names => filled.extend(names.split(',').filter(|name| !name.is_empty()).map(str::to_owned)),
            }
        }
        Ok(filled)
    }

    fn placeholder(&self, name: &str) -> Option<Option<String>> {
        let id = &self.schema.id;
        Some(match name {
            "database_name" => id.database.clone(),
            "schema_name" => id.schema.clone(),
            "table_name" => Some(id.table.clone()),
            "schema_full_name" => Some(id.database.iter().chain(&id.schema).cloned().collect::<Vec<_>>().join(".")),
            "table_full_name" => Some(id.to_string()),
            "primary_key" => Some(self.schema.primary_key.columns.join(",")),
            "unique_key" => Some(self.unique_key().join(",")),
            "field_names" => Some(self.names().join(",")),
            "partition_keys" => Some(self.schema.partition_keys.join(",")),
            _ => return None,
        })
    }

    pub fn unique_key(&self) -> &[String] {
        self.schema.constraints.iter().find(|key| key.kind == "UNIQUE_KEY").map_or(&[], |key| &key.columns)
    }
}

impl Field {
    pub fn of(name: &str, column: &Column) -> Self {
        Self { name: name.to_owned(), column: column.name.clone(), ty: column.ty.clone() }
    }

    /// Its value in SQL.
    pub fn sql(&self) -> String {
        sql::name(&self.column)
    }

    pub fn named(&self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self.clone() }
    }
}
