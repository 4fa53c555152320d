//! Runs nGQL. As on the server, a whole request is parsed and checked before any of it runs.
//!
//! Each kind of statement has a function that reads it, checks it against the schema that graphd
//! has seen, and gives a [`Step`] that runs it.

mod admin;
mod ddl;
mod describe;
mod expr;
mod functions;
mod jobs;
mod lexer;
mod parser;
mod project;
mod read;
mod write;

use std::sync::Arc;

use expr::Bindings;
pub use expr::Expr;
pub use jobs::Job;
use parser::Parser;
pub use write::change;

use super::catalog::{Catalog, Of, Role, Space};
use super::cluster::{Cluster, Session, Shared};
use super::fault::{Fault, Result};
use super::value::{Name, Table, Value};

const MOST_BYTES: usize = 4 << 20;
const MOST_STATEMENTS: usize = 512;
const MOST_DEPTH: usize = 512;

pub struct Answer {
    pub table: Table,
    /// After EXPLAIN or PROFILE, the nodes of the plan that counted their rows.
    pub plan: Option<Vec<(&'static str, usize)>>,
}

/// What statements are checked against.
struct Scope {
    catalog: Arc<Catalog>,
    user: Name,
    /// The chosen space.
    space: Option<Name>,
    /// The spaces that this request creates.
    created: Vec<Name>,
    /// How deep the server's plan would be.
    depth: usize,
}

/// What statements run on.
struct Run<'a> {
    cluster: &'a mut Cluster,
    session: &'a mut Session,
    /// What came down the pipe.
    input: Option<Table>,
    counts: Vec<(&'static str, usize)>,
}

type Step = Box<dyn FnOnce(&mut Run) -> Result<Table>>;

fn query(step: impl FnOnce(&mut Run) -> Result<Table> + 'static) -> Result<Step> {
    Ok(Box::new(step))
}

/// A step with no result.
fn action(step: impl FnOnce(&mut Run) -> Result<()> + 'static) -> Result<Step> {
    query(|run| step(run).map(|()| Table::default()))
}

pub fn execute(cluster: &Shared, session: &mut Session, text: &[u8], parameters: &[(Name, Value)]) -> Result<Answer> {
    if text.len() > MOST_BYTES {
        return Err(Fault::syntax(format_args!("Query is too large ({} > {MOST_BYTES}).", text.len())));
    }
    let (catalog, user, space) = (cluster.lock().cached(), session.user.clone(), session.space.clone());
    let p = &mut Parser::new(text, parameters);
    let (explain, profile) = (p.eat("EXPLAIN"), p.eat("PROFILE"));
    let pipes = plan(p, &mut Scope { catalog, user, space, created: Vec::new(), depth: 1 })?;
    let (mut table, mut counts) = (None, Vec::new());
    for pipe in pipes.into_iter().filter(|_| !explain) {
        let mut run = Run { cluster: &mut cluster.lock(), session, input: None, counts };
        for step in pipe {
            run.input = Some(step(&mut run)?);
        }
        (table, counts) = (run.input, run.counts);
    }
    Ok(Answer { table: table.unwrap_or_default(), plan: (explain || profile).then_some(counts) })
}

fn plan(p: &mut Parser, scope: &mut Scope) -> Result<Vec<Vec<Step>>> {
    let mut pipes = Vec::new();
    while *p.peek() != lexer::Token::End {
        if p.eat(";") {
            continue;
        }
        match pipe(p, scope) {
            Err(fault) if matches!(fault.code, Fault::SYNTAX | Fault::UNKNOWN) => return Err(fault),
            // A later syntax error would come first.
            planned => pipes.push(planned),
        }
        while !p.at_end() && !p.sees(";") {
            p.at += 1;
        }
    }
    if pipes.is_empty() {
        return Err(Fault::new(-1006, "StatementEmpty: "));
    }
    if pipes.len() > MOST_STATEMENTS {
        return Err(Fault::semantic("The maximum number of statements allowed has been exceeded"));
    }
    let pipes = pipes.into_iter().collect::<Result<_>>()?;
    let too_deep = format_args!(
        "Error found in optimization stage: The depth of plan tree has exceeded the max {MOST_DEPTH} level"
    );
    if scope.depth > MOST_DEPTH { Err(Fault::failed(too_deep)) } else { Ok(pipes) }
}

fn pipe(p: &mut Parser, scope: &mut Scope) -> Result<Vec<Step>> {
    // These are known whole, so that what is wrong in them is wrong on the server too.
    const WHOLE: [&str; 7] = ["INSERT", "UPDATE", "UPSERT", "DELETE", "CREATE", "USE", "YIELD"];
    const PARTLY: [&str; 29] = [
        "ADD", "ALTER", "BALANCE", "CHANGE", "CLEAR", "DESC", "DESCRIBE", "DROP", "FETCH", "FIND", "GET", "GO",
        "GRANT", "KILL", "LOOKUP", "MATCH", "OPTIONAL", "REBUILD", "RECOVER", "REMOVE", "RETURN", "REVOKE", "SHOW",
        "SIGN", "STOP", "SUBMIT", "UNWIND", "WITH", "$",
    ];
    let (start, partly) = (p.at, !WHOLE.iter().any(|word| p.sees(word)) && PARTLY.iter().any(|word| p.sees(word)));
    let mut steps = Vec::new();
    let mut read = || {
        while steps.is_empty() || p.eat("|") {
            scope.depth += 1;
            steps.push(statement(p, scope)?);
        }
        if p.sees(";") || *p.peek() == lexer::Token::End { Ok(()) } else { p.unexpected() }
    };
    match read() {
        Err(fault) if partly && fault.code == Fault::SYNTAX && !fault.message.contains(lexer::OUT_OF_RANGE) => {
            Err(Fault::unknown(format_args!("{} ({})", p.excerpt(start), fault.message)))
        }
        other => other.map(|()| steps),
    }
}

fn statement(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    type Reader = fn(&mut Parser, &mut Scope) -> Result<Step>;
    const READERS: &[(&str, Reader)] = &[
        ("INSERT VERTEX", write::insert_vertices),
        ("INSERT EDGE", write::insert_edges),
        ("UPDATE", |p, scope| write::update(p, scope, false)),
        ("UPSERT", |p, scope| write::update(p, scope, true)),
        ("DELETE", write::delete),
        ("FETCH PROP ON", read::fetch),
        ("GO FROM", read::go),
        ("LOOKUP ON", read::lookup),
        ("MATCH", read::pattern),
        ("YIELD", project::yield_rows),
        ("RETURN", project::yield_rows),
        ("LIMIT", project::limit),
        ("ORDER BY", project::order),
        ("USE", ddl::choose),
        ("CREATE SPACE", ddl::create_space),
        ("DROP SPACE", |p, scope| ddl::drop_space(p, scope, false)),
        ("CLEAR SPACE", |p, scope| ddl::drop_space(p, scope, true)),
        ("CREATE USER", admin::create_user),
        ("DROP USER", admin::drop_user),
        ("GRANT", |p, scope| admin::grant(p, scope, true)),
        ("REVOKE", |p, scope| admin::grant(p, scope, false)),
        ("KILL SESSION", admin::kill_session),
        ("CREATE", ddl::create),
        ("ALTER", ddl::alter),
        ("DROP", ddl::drop),
        ("DESCRIBE", |p, scope| describe::describe(p, scope, false)),
        ("DESC", |p, scope| describe::describe(p, scope, false)),
        ("SHOW CREATE", |p, scope| describe::describe(p, scope, true)),
        ("SUBMIT JOB", jobs::submit),
        ("REBUILD", jobs::rebuild),
        ("SHOW JOB", jobs::show_job),
        ("SHOW JOBS", jobs::show_jobs),
        ("SHOW STATS", jobs::show_stats),
        ("SHOW TAG INDEX STATUS", |_, scope| jobs::index_status(scope, Of::Tag)),
        ("SHOW EDGE INDEX STATUS", |_, scope| jobs::index_status(scope, Of::Edge)),
        ("SHOW TAGS", |_, scope| describe::labels(scope, Of::Tag)),
        ("SHOW EDGES", |_, scope| describe::labels(scope, Of::Edge)),
        ("SHOW TAG INDEXES", |_, scope| describe::indexes(scope, Of::Tag)),
        ("SHOW EDGE INDEXES", |_, scope| describe::indexes(scope, Of::Edge)),
        ("SHOW", admin::show),
    ];
    match READERS.iter().find(|(words, _)| p.phrase(words)) {
        Some((_, read)) => read(p, scope),
        None => p.unexpected(),
    }
}

impl Parser<'_> {
    fn of(&mut self) -> Result<Of> {
        if self.eat("TAG") { Ok(Of::Tag) } else { self.expect("EDGE").map(|()| Of::Edge) }
    }
}

impl Scope {
    fn god(&self, action: &str) -> Result<()> {
        if &*self.user == "root" { Ok(()) } else { Err(Fault::denied(action)) }
    }

    /// Checks that a space is chosen, and that the user has at least this role in it.
    fn allow(&self, least: Role) -> Result<&Name> {
        let name = self.space.as_ref().ok_or_else(|| Fault::semantic("Space was not chosen."))?;
        let id = self.catalog.spaces.get(name).map_or(0, |space| space.id);
        match least {
            _ if self.catalog.role(&self.user, id) >= Some(least) => Ok(name),
            Role::Guest => Err(Fault::denied("read schema/data")),
            Role::User => Err(Fault::denied("write data")),
            _ => Err(Fault::denied("write schema")),
        }
    }

    /// The chosen space as graphd has seen it, if the user has at least this role in it.
    fn seen(&self, least: Role) -> Result<Arc<Space>> {
        self.find(self.allow(least)?).cloned()
    }

    fn find(&self, name: &str) -> Result<&Arc<Space>> {
        self.catalog.spaces.get(name).ok_or_else(|| Fault::failed(format_args!("SpaceNotFound: SpaceName `{name}`")))
    }
}

fn no_such_space() -> Fault {
    Fault::failed("SpaceNotFound: Space not existed!")
}

impl Run<'_> {
    /// A space as metad has it, if the user may read it.
    fn named(&self, name: &str) -> Result<Arc<Space>> {
        let space = self.cluster.catalog().spaces.get(name).cloned().ok_or_else(no_such_space)?;
        self.cluster
            .cached()
            .role(&self.session.user, space.id)
            .map(|_| space)
            .ok_or_else(|| Fault::denied("read space"))
    }

    /// The chosen space as metad has it.
    fn space(&self) -> Result<Arc<Space>> {
        self.named(self.session.space.as_deref().unwrap_or_default())
    }

    /// Each row that came down the pipe as `$-`, or one row of nothing.
    fn rows(&mut self) -> Vec<Bindings> {
        let Some(Table { columns, rows }) = self.input.take() else { return vec![Vec::new()] };
        let name: Name = "$-".into();
        rows.into_iter()
            .map(|row| vec![(name.clone(), Value::Map(columns.iter().cloned().zip(row).collect()))])
            .collect()
    }
}
