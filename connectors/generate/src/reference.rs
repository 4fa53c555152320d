//! The options, as users read of them.

graphferry_connector::reference! {
    "generate";

    "Generating" {
        /// A JSON array with an object for each column
        "columns";
        /// How many rows
        "rows" = "10, or as many as `data` has";
        /// Fixed rows in place of random ones: a JSON array of arrays, or of objects. They repeat to fill `rows`
        "data";
        /// The table's name. For several tables, give each mapping its own `source`
        "table" = "`generated`";
        /// The same number gives the same rows. Set it to `verify` a load. A `resume` needs none
        "seed" = "New for each run";
    }
}
