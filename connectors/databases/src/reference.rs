//! The options, as users read of them.

graphferry_connector::reference! {
    "databases";

    "Connecting" {
        /// A PEM file of the authorities to trust. For MySQL, besides the public ones
        "ca_file" = "Public authorities";
        /// PostgreSQL: `require`, `verify-ca` and `verify-full` all mean `+s`
        "sslmode";
        /// PostgreSQL: the schemas to read, with commas between. New tables go in the first
        "schema" = "The user's search path";
        /// Statements that each connection starts with
        "session";
    }

    "Reading" {
        /// Tables or views, with commas between. `SCHEMA.TABLE` works too
        "table" = "All";
        /// A query, whose result is called `query`. In a URL, write `%` as `%25` and `&` as `%26`
        "query";
        /// A condition in the database's SQL, for every table or query that is read
        "where";
        /// The column that ranges are cut by. Rows where it is null make a range of their own
        "split_by" = "The first column of the primary key";
        /// The number of ranges of each table or query
        "splits" = "One for each 4 MB; 8 by another column";
        /// `false` lets each connection see the data as it is when it connects
        "snapshot" = "`true`";
        /// `true` takes a query that repeats a column's name, and calls its columns `column_1` and so on
        "number_repeats" = "`false`";
        /// MySQL: `null` reads `0000-00-00` as null
        "zero_dates" = "`reject`";
    }

    "Writing" {
        /// The table to write, for a job that writes one. `SCHEMA.TABLE` works too
        "table" = "The label";
        /// The columns that identify a row, with commas between
        "key" = "The mapping's, or else the stored table's";
        /// `false` makes a missing table an error
        "create" = "`true`";
        /// The most rows in one transaction
        "batch_size" = "10000";
        /// Keeps receipts for rows without a key; see [Delivery](#delivery)
        "receipts" = "`true`";
        /// `true` fills all the stored columns in their order, whatever the rows call theirs
        "by_position" = "`false`";
        /// Writes through [your own statement](#your-own-statement)
        "statement", "on_duplicate";
        /// Converts values by [DataX's rules](datax.md#conversions), in this time zone
        "datax_zone";
        /// With `datax_zone`, `true` takes empty text for a null number
        "empty_is_null" = "`false`";
    }

    "ClickHouse" {
        /// Settings for each query, such as `final=1,max_threads=4`
        "settings";
        /// The `String` and `FixedString` columns that hold bytes. In any other, a value that is not UTF-8 rejects its
        /// row
        "binary";
        /// The most seconds that one query may take. By default, any time
        "timeout";
    }
}
