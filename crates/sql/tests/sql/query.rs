use std::sync::atomic::Ordering;

use graphferry_connector::{Catalog, Context, Cursor, Event, Selection, Source};
use graphferry_model::{ErrorKind, Result, Role, Table};
use graphferry_sql::with_queries;
use tempfile::TempDir;

use crate::memory::Memory;
use crate::{table, texts};

struct Run {
    source: Box<dyn Source>,
    catalog: Catalog,
    context: Context,
    _folder: TempDir,
}

/// What one event held.
struct Step {
    rows: Vec<String>,
    bad: Vec<String>,
    cursor: Cursor,
}

impl Run {
    fn select(memory: &Memory, selections: &[Selection], threads: usize) -> Result<Self> {
        let folder = TempDir::new().unwrap();
        let (base_dir, work_dir) = (folder.path().to_owned(), folder.path().join("work"));
        let context =
            Context { run: "run".into(), base_dir, work_dir, threads, memory: 8 << 20, stop: Default::default() };
        let mut source = with_queries(Box::new(memory.clone()), &context);
        Ok(Self { catalog: source.discover(selections)?, source, context, _folder: folder })
    }

    fn new(memory: &Memory, sql: &str) -> Result<Self> {
        Self::select(memory, &[Selection::Query(sql.into())], 3)
    }

    fn table(&self) -> &Table {
        &self.catalog.tables[self.catalog.selected[0][0]]
    }

    fn steps(&self, cursor: Option<&Cursor>) -> Result<Vec<Step>> {
        let split = self.catalog.splits.iter().find(|split| split.tables == [self.table().name.clone()]).unwrap();
        let steps = self.source.read(split, cursor, &[self.table().clone()])?.map(|event| {
            let Event::Rows { chunks, cursor } = event? else { panic!("a query has one split") };
            let chunk = &chunks[0];
            assert_eq!(chunk.rows.schema(), self.table().schema());
            let columns: Vec<_> = chunk.rows.columns().iter().map(texts).collect();
            let line = |row: usize| columns.iter().map(|column| column[row].as_str()).collect::<Vec<_>>().join(",");
            let bad = chunk.bad.iter().map(|bad| bad.reason.clone()).collect();
            Ok(Step { rows: (0..chunk.rows.num_rows()).map(line).collect(), bad, cursor })
        });
        steps.collect()
    }
}

fn flatten(steps: &[Step]) -> (Vec<String>, Vec<String>) {
    (
        steps.iter().flat_map(|step| step.rows.clone()).collect(),
        steps.iter().flat_map(|step| step.bad.clone()).collect(),
    )
}

/// The header and the rows.
fn answer(memory: &Memory, sql: &str) -> String {
    let run = Run::new(memory, sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let header: Vec<String> =
        run.table().columns.iter().map(|column| format!("{}:{}", column.name, column.ty)).collect();
    let steps = run.steps(None).unwrap_or_else(|error| panic!("{sql}: {error}"));
    format!("{} | {}", header.join(","), flatten(&steps).0.join(" "))
}

fn graph() -> Memory {
    let nodes = Table { role: Role::Vertices, ..table("nodes", "~id:long,~label:string,iataCode:string") };
    let edges = Table { role: Role::Edges, ..table("edges", "~from:long,~to:long,~label:string,dist:int") };
    let city = |name, header| Table { label: Some("city".into()), ..table(name, header) };
    Memory::default()
        .with(nodes, ["1,airport,AUS", "2,airport,LHR", "3,airport,SYD", "4,country,UK"])
        .with(edges, ["1,2,route,4901", "2,3,route,10573", "4,2,contains,"])
        .with(city("city_1", "name:string,size:int"), ["Austin,1"])
        .with(city("city_2", "size:long,name:string,tags:set<int>"), ["9,London,[1]"])
}

/// Every hundredth line is bad.
fn numbers(count: usize) -> Memory {
    let line = |n: usize| if n % 100 == 99 { format!("!{n}") } else { format!("{n},{}", n * 7919 % 1009) };
    Memory::default().with(table("numbers", "n:long,k:int"), (0..count).map(line))
}

#[test]
fn tables_and_labels_can_be_queried() {
    for (sql, expected) in [
        ("select count(*) from airport", "count(*):long | 3"),
        ("select count(*) from nodes;", "count(*):long | 4"),
        ("select sum(dist), max(dist) + 1 as m from ROUTE", "sum(dist):long,m:long | 15474,10574"),
        ("select * from city", "name:string,size:long,tags:set<int> | Austin,1, London,9,[1]"),
        ("select name from city_2", "name:string | London"),
        (r#"select count(*) n from "city*.csv""#, "n:long | 2"),
        ("select count(*) n from 'city*.csv'", "n:long | 2"),
        ("select 1 + 1", "1 + 1:long | 2"),
        (
            "select ~label, count(*) from edges group by 1 order by count(*)",
            "~label:string,count(*):long | contains,1 route,2",
        ),
        ("select IATACODE from airport union all select name from city", "iataCode:string | AUS LHR SYD Austin London"),
        ("select lower(iatacode) as iatacode from airport order by iatacode desc limit 1", "iatacode:string | syd"),
        (
            "select row_number() over (order by dist) r, sum(dist) over (order by dist) s from route",
            "r:long,s:long | 1,4901 2,15474",
        ),
        ("select dist from route where dist + 1 > (select sum(dist) / 2 from route)", "dist:int | 10573"),
        ("select ~from f from route group by f having sum(dist) > 5000 order by sum(dist * 2)", "f:long | 2"),
        (
            "select dist + 1 as d, sum(distinct dist) s from route group by rollup(dist + 1) order by 1",
            "d:long,s:long | 4902,4901 10574,10573 ,15474",
        ),
        (
            "select iataCode from airport a where exists (select 1 from route where ~from = a.~id + 1)",
            "iataCode:string | AUS",
        ),
        (
            "select a.iatacode, B.iataCode from route r join airport a on a.~id = r.~from join airport b on b.~id = r.~to order by 1",
            "iataCode:string,iataCode_2:string | AUS,LHR LHR,SYD",
        ),
        (
            "with recursive reach as (select 1 as id union all select ~to from reach join route on id = ~from) select * from reach",
            "id:long | 1 2 3",
        ),
    ] {
        assert_eq!(answer(&graph(), sql), expected, "{sql}");
    }
    let edges = Table { role: Role::Edges, label: Some("numbers".into()), ..table("numbers_edges", "n:long") };
    assert_eq!(answer(&numbers(1).with(edges, [7]), "select n from numbers"), "n:long | 0");
    assert_eq!(answer(&numbers(3), "select n from t"), "n:long | 0 1 2");
    assert_eq!(answer(&numbers(0), "select count(*) from t where now() > '2020-01-01'"), "count(*):long | 0");
}

#[test]
fn mistakes_are_found_before_reading() {
    for (sql, message, help) in [
        ("select * from airprot", "unknown table `airprot`", "did you mean `airport`?"),
        ("select * from t", "unknown table `t`", "`route`"),
        ("select dst from route", "unknown column `dst`", "did you mean `dist`?"),
        ("select name from city a, city b", "several tables have a column `name`", "table's name"),
        (
            "select 1 from route where current_date between 1 and dist",
            "cannot compare a date or time with a number",
            "",
        ),
        ("drop table nodes", "only a query can be run here", "SELECT"),
        ("select * into copy from nodes", "only a query can be run here", "SELECT"),
        ("copy nodes to 'nodes.csv'", "only a query can be run here", "SELECT"),
        ("select 1; select 2", "invalid SQL: expected the end, found select at line 1, column 11", ""),
        ("select * from read_csv('nodes.csv')", "unknown table `read_csv`", ""),
        ("select name, count(*) from city", "column `city.name` is neither in GROUP BY nor in an aggregate", ""),
    ] {
        let error = Run::new(&graph(), sql).err().expect(sql);
        assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Usage, message));
        assert!(error.help.clone().unwrap_or_default().contains(help), "{error:?}");
    }
}

#[test]
fn overflow_fails_the_query() {
    let memory = Memory::default().with(table("big", "n:long"), [i64::MAX, 1]);
    for sql in ["select n + 1 from t", "select sum(n) from t", "select sum(n) over () from t"] {
        let error = Run::new(&memory, sql).unwrap().steps(None).err().expect(sql);
        assert!(error.message.contains("9223372036854775"), "{error}");
    }
}

#[test]
fn tables_pass_through_beside_queries() {
    let (memory, query) = (graph(), || Selection::Query("select dist from edges".into()));
    let run = Run::select(&memory, &[query(), Selection::Table("city".into()), query()], 1).unwrap();
    let names = |tables: &Vec<usize>| {
        tables.iter().map(|at| run.catalog.tables[*at].name.as_str()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(run.catalog.selected.iter().map(names).collect::<Vec<_>>(), ["query", "city_1 city_2", "query_2"]);
    assert_eq!(run.catalog.versions["data"], "1");
    run.steps(None).unwrap();
    assert_eq!(*memory.calls.lock().unwrap(), ["discover []", r#"read ["dist"]"#, r#"read ["dist"]"#]);

    let memory = graph();
    Run::select(&memory, &[Selection::Table("nodes".into())], 1).unwrap();
    assert_eq!(*memory.calls.lock().unwrap(), [r#"discover [Table("nodes")]"#]);
}

#[test]
fn a_resume_gives_the_other_rows_and_each_bad_row_once() {
    let memory = numbers(20_000);
    for sql in [
        "select n from t",
        "select n from t where n < 0",
        "select n / 2, [count(*)] from t group by 1",
        "select n from t order by k",
        "select a.n from t a join t b on a.n = b.k",
        "select n from t union all select k from t",
    ] {
        let steps = Run::new(&memory, sql).unwrap().steps(None).unwrap();
        assert_eq!(flatten(&steps).1.len(), 200, "{sql}");
        assert!(steps.iter().all(|step| step.bad.len() < 200), "bad rows pile up in {sql}");
        for at in [0, steps.len() / 2, steps.len() - 2, steps.len() - 1] {
            let again = Run::select(&memory, &[Selection::Query(sql.into())], 1).unwrap();
            assert!(
                flatten(&again.steps(Some(&steps[at].cursor)).unwrap()) == flatten(&steps[at + 1..]),
                "{sql} at {at}"
            );
        }
    }
}

#[test]
fn a_resume_that_would_be_wrong_is_refused() {
    let run = Run::new(&numbers(50), "select n, random() from t").unwrap();
    let error = run.steps(Some(&run.steps(None).unwrap()[1].cursor)).err().unwrap();
    assert!(error.message.starts_with("cannot resume"), "{error}");
}

#[test]
fn results_larger_than_memory_spill() {
    let memory = numbers(300_000);
    let sorted =
        Run::new(&memory, "select n, repeat('x', 40) || k from t order by n desc").unwrap().steps(None).unwrap();
    let firsts = flatten(&sorted).0.into_iter().map(|row| row.split(',').next().unwrap().parse::<usize>().unwrap());
    assert!(firsts.eq((0..300_000).rev().filter(|n| n % 100 != 99)));
    assert_eq!(answer(&memory, "select count(*) c from (select n, count(*) from t group by n)"), "c:long | 297000");
}

#[test]
fn a_join_needs_memory_only_for_its_smaller_table() {
    let memory = numbers(300_000).with(table("few", "k:int"), [0]);
    assert_eq!(answer(&memory, "select min(n) m from numbers join few using (k)"), "m:long | 0");
    let run = Run::new(&memory, "select max(a.k + b.k) from numbers a join numbers b using (n)").unwrap();
    assert!(run.steps(None).err().unwrap().help.unwrap().contains("--memory"));
}

#[test]
fn splits_that_are_found_while_reading_keep_their_order() {
    let mut memory = numbers(50);
    memory.finds_splits = true;
    assert_eq!(answer(&memory, "select n from t"), answer(&numbers(50), "select n from t"));
}

#[test]
fn a_stop_ends_the_query() {
    let run = Run::new(&numbers(50), "select count(*) from t").unwrap();
    run.context.stop.store(true, Ordering::Relaxed);
    assert_eq!(run.steps(None).err().unwrap().kind, ErrorKind::Interrupted);
}
