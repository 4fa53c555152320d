//! The options, as users read of them.

graphferry_connector::reference! {
    "hugegraph";

    "Connecting" {
        /// A bearer token, in place of a password. It does not work for jobs that [need
        /// Gremlin](#when-the-gremlin-server-is-needed)
        "token";
        /// A PEM file with the certificates to trust
        "ca_file" = "The system's";
        /// Seconds to wait at each step of a request
        "timeout" = "60";
        /// For a target: `true` makes [parent labels](#parent-labels), which RocksDB forgets at a restart
        "sub_labels" = "`false`";
    }

    "In a mapping's options" {
        /// `false` makes writes much cheaper for the server, but the label's elements can then not be listed by label
        "label_index" = "`true`";
        /// `true` lets an edge label [gain links later](#edge-labels-with-several-links)
        "split_links" = "Only if the load has several links";
        /// The properties that cannot be null, with commas between
        "required";
        /// A JSON object for the label's user data
        "user_data";
        /// The property that keeps an id or key for which HugeGraph has no place
        "id_property" = "`_id` or `_key`, with a number if that is taken";
    }

    "Reading" {
        /// Reads only elements whose property `NAME` has this value, or holds it in a list or set. Labels without the
        /// property are left out
        "filter.NAME";
        /// `scan` or `index`: how elements are found
        "read" = "`auto`";
        /// `server` gives the server's own ids as text, those of edges included
        "ids" = "`portable`";
        /// The zone of the server's JVM, such as `Asia/Shanghai`; see [dates](#dates)
        "server_time_zone" = "Asked of the server";
        /// The most rows in a request
        "page_size" = "10,000, and fewer if they are wide";
        /// The bytes of the server's files that a key range starts with; 1048576 or more
        "split_size" = "64 MiB";
    }
}
