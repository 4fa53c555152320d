use graphferry_connector::{Event, Selection};
use graphferry_model::Origin;

use super::*;

const FILE: &str = "vertices/airport/part-1-00000.parquet";

fn failure(site: &Site) -> String {
    site.source().and_then(|mut source| source.discover(&[])).unwrap_err().message
}

#[test]
fn a_split_is_a_row_group_and_goes_on_from_a_cursor() {
    let (site, airports) = (Site::new(), vertices("airport"));
    let sink = site.stage("run", &[(airports.clone(), &[1])]);
    sink.write(&batch(&airports, 0, 1, &[2, 3, 4])).unwrap();
    sink.commit(&[]).unwrap();
    let mut source = site.source().unwrap();
    let catalog = source.discover(&[]).unwrap();
    assert_eq!((catalog.tables[0].rows, catalog.splits.len()), (Some(4), 2));
    let event = source.read(&catalog.splits[1], Some(&1.into()), &catalog.tables).unwrap().next().unwrap().unwrap();
    let Event::Rows { chunks, cursor } = event else { panic!("not rows") };
    assert_eq!((first_column(&chunks[0].rows), chunks[0].rows.schema()), (vec![3, 4], airports.table.schema()));
    assert_eq!(chunks[0].origins.get(0), Origin::Row { file: format!("{BUNDLE}/{FILE}"), row: 3 });
    assert_eq!(source.read(&catalog.splits[1], Some(&cursor), &catalog.tables).unwrap().count(), 0);

    site.load(&[(airports, &[5])]);
    assert_ne!(site.source().unwrap().discover(&[]).unwrap().versions, catalog.versions);
}

#[test]
fn labels_are_selected_by_name_and_twins_are_told_apart() {
    let site = Site::new();
    site.load(&[(vertices("airport"), &[1]), (vertices("route"), &[2]), (edges("route"), &[3])]);
    let select = |names: &[&str]| {
        site.source()?.discover(&names.iter().map(|name| Selection::Table((*name).into())).collect::<Vec<_>>())
    };
    let catalog = select(&["route_edges", "route"]).unwrap();
    let tables: Vec<_> = catalog.tables.iter().map(|table| (&*table.name, table.label(), table.role)).collect();
    assert_eq!(tables, [("route", "route", Role::Vertices), ("route_edges", "route", Role::Edges)]);
    assert_eq!(catalog.selected, [[1], [0]]);
    assert_eq!(select(&["airprot"]).unwrap_err().help.unwrap(), "did you mean `airport`?");
}

#[test]
fn missing_and_short_files_are_errors() {
    let site = Site::new();
    assert!(failure(&site).contains("no bundle"));
    site.load(&[(vertices("airport"), &[1])]);
    fs::write(site.path(FILE), "PAR1").unwrap();
    assert!(failure(&site).contains("it has 4 bytes"));
    fs::remove_file(site.path(FILE)).unwrap();
    assert!(failure(&site).contains(FILE));
    assert!(site.sink("run").plan(&[edges("route")]).unwrap_err().message.contains(FILE));
}

#[test]
fn later_versions_and_paths_that_leave_the_bundle_are_refused() {
    let site = Site::new();
    site.load(&[(vertices("airport"), &[1])]);
    let manifest = fs::read_to_string(site.path("manifest.json")).unwrap();
    let edits = [
        (r#""version": 1"#, r#""version": 2"#, "format version 2"),
        (FILE, "vertices/../../b.parquet", "not in a folder under"),
        (FILE, "/vertices/airport/b.parquet", "not in a folder under"),
        (r#""rows": 1"#, r#""rows": 2"#, "1 rows instead of 2"),
        ("{", "", "not a bundle's manifest"),
    ];
    for (from, to, expected) in edits {
        fs::write(site.path("manifest.json"), manifest.replace(from, to)).unwrap();
        assert!(failure(&site).contains(expected), "{}", failure(&site));
    }
}
