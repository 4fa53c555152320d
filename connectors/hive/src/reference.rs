//! The options, as users read of them.

graphferry_connector::reference! {
    "hive";

    "Reading" {
        /// The tables that the address stands for, with commas between
        "tables" = "All but views";
        /// The only partitions to read: `day=2024-03-01/shop=a,day=2024-03-02`. Each can name some of the keys, and
        /// must match
        "partitions" = "All";
        /// The cluster's zone, for [times in Parquet](#times)
        "timezone" = "UTC";
        /// `julian` or `gregorian`, for [dates before 1582](#times)
        "calendar";
        /// Read a table or partition whose folder is gone as empty. In a bucket that is always so, with a note, unless
        /// the metastore has counted files in it
        "ignore_missing" = "`false`";
        /// Seconds to wait for an answer
        "metastore_timeout" = "120";
        /// Whom `hive+s://` trusts
        "ca_file" = "The system's";
    }

    "Writing" {
        /// Replace the files of the partitions that get rows, or of a table without partitions
        "overwrite" = "`false`";
        /// Leave out the columns that the table lacks
        "ignore_extra" = "`false`";
    }
}
