//! The example that the README starts with.

use graphferry_testkit::suite::targets::Bundle;
use graphferry_testkit::suite::{Case, Element, Target};

#[test]
fn the_shop_loads_into_a_bundle() {
    let case = Case::new(crate::BINARY, Bundle::default());
    for file in graphferry_testkit::repository().join("examples/shop").read_dir().unwrap().flatten() {
        // A bundle left by a user's own run is no file.
        let Ok(text) = std::fs::read_to_string(file.path()) else { continue };
        let text = text.replace("target: shop.graph", &format!("target: {}", case.url));
        case.write(file.file_name().to_str().unwrap(), text);
    }
    case.run("").finished(15, 0, 1);

    let graph = case.target.read();
    let count = |label| graph.iter().filter(|element| element.label == label).count();
    assert_eq!((count("store"), count("product"), count("sold")), (3, 5, 7));
    let total: f64 = graph.iter().filter_map(|element| element.properties.get("total")?.as_f64()).sum();
    assert_eq!(total, 263.25);
    let kettles = Element::edge("sold", ("store", "LIS"), ("product", "P-100"));
    assert_eq!(graph.iter().filter(|element| element.identity == kettles.identity).count(), 2);
}
