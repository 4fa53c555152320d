//! The options, as users read of them.

graphferry_connector::reference! {
    "bigtable";

    "Connecting" {
        /// A service account's key file. Without it, the file in `GOOGLE_APPLICATION_CREDENTIALS`, gcloud's login, or
        /// the metadata server
        "credentials" = "Application Default Credentials";
        /// The app profile of reads and writes
        "app_profile";
        /// `HOST:PORT` of an emulator, which gets no TLS and no credentials
        "emulator" = "`BIGTABLE_EMULATOR_HOST`, unless an endpoint is named";
        /// Other hosts than Google's public ones, and the authority of their certificates. `admin_endpoint` defaults to
        /// `endpoint`
        "endpoint", "admin_endpoint", "ca_file";
        /// How many seconds the server may stay silent
        "timeout" = "120";
    }

    "Keys and cells" {
        /// The columns of the row key, with commas between
        "key" = "`rowkey`; for a target, see [Writing](#writing)";
        /// What joins the parts of a key. If it is empty, a source gives each key column the whole key
        "key_delimiter" = "`#`";
        /// Numbers in keys are `text` or `binary`
        "key_encoding" = "`text`";
        /// Numbers in cells are `text` or `binary`
        "cell_encoding" = "`binary`";
        /// The family of columns whose names are not `FAMILY:QUALIFIER`
        "family" = "`cf` for a target";
        /// What a null does: `clear` deletes the column's cells, `skip` leaves them, and `empty` writes a cell of no
        /// bytes. With `empty`, a source reads such a cell as null even for `string` and `binary`
        "nulls" = "`clear`";
        /// For a target: the column that gives the cells' [timestamp](#writing)
        "version";
    }

    "Reading" {
        /// The keys from `start` up to but not including `end`, that begin with `prefix`
        "start", "end", "prefix";
        /// The cells from `since` up to but not including `until`: times, or microseconds since 1970. A row with no
        /// such cell is not read
        "since", "until";
        /// Without `columns`, this many of each column's newest cells in that time
        "versions";
        /// Without `columns`, only this family
        "family";
        /// The first N rows, as one split
        "limit";
        /// The first N rows after each sampled key, which can differ from run to run
        "split_limit";
        /// The cells that become the columns of a row. Without it, each cell is a row
        "columns";
        /// `true` accepts a column that no row has
        "allow_absent" = "`false`";
    }
}
