//! The options, as users read of them.

graphferry_connector::reference! {
    "maxcompute";

    "Reading" {
        /// The partitions to read
        "partition" = "All";
        /// `true` takes a pattern that matches nothing as no rows. Otherwise the job is refused
        "allow_no_partition";
        /// The columns to download, with commas between
        "columns" = "All, whichever the job uses";
        /// The schema, in a project that has them
        "schema";
        /// The token of a temporary AccessKey
        "security_token";
        /// Signs with version 4 for this region, in place of version 2
        "region";
        /// `HOST[:PORT]` of the Tunnel service. By default the project names it. It has TLS if the address does
        "tunnel";
        /// The name of a Tunnel quota
        "quota";
        /// The path of the REST endpoint
        "api_path" = "`/api`";
        /// `false` downloads without Deflate
        "compress";
        /// `true` keeps the nanoseconds of timestamps, which must then lie between 1677 and 2262
        "nanos";
        /// The rows of each range that is read in parallel
        "split_rows" = "100,000 to 5 million";
        /// `hive` reads queries [as Hive and Spark would](hive.md#queries)
        "sql";
        /// How many seconds the service may stay silent
        "timeout" = "300";
        /// The authority of the service's certificate
        "ca_file" = "The system's";
    }
}
