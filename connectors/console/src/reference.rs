//! The options, as users read of them.

graphferry_connector::reference! {
    "console";

    "Printing" {
        /// What comes between values
        "delimiter" = "A tab";
        /// What a null is printed as
        "null" = "Nothing";
        /// What a line starts with. `{table}` is the table, `{row}` the row's number in it, and `{COLUMN}` a column,
        /// which is then left out of the values. `{{` is a brace
        "prefix";
        /// `false` only counts the rows
        "print" = "`true`";
    }

    "In a mapping's options, for check:" {
        /// The fewest and the most rows that the table may have
        "min_rows", "max_rows";
        /// A JSON array of rules for columns
        "rules";
    }
}
