//! The options, as users read of them.

graphferry_connector::reference! {
    "gremlin";

    "Connecting" {
        /// Seconds that a request can take, and that the server can stay silent
        "timeout" = "`60`";
        /// The authorities to trust, as PEM
        "ca_file" = "The system's";
        /// `graphbinary`, `graphson3` or `graphson2`
        "format" = "By server";
        /// `bytecode` or `scripts`
        "requests" = "By server";
        /// The bytes of a request. Without it, a larger row is sent if a harmless request of its size passes
        "max_request" = "`65536`";
        /// The bindings of a script. A row that needs more goes as bytecode
        "max_bindings" = "`16`; `128` for GDB";
        /// The property that holds an element's id
        "key" = "`graphferry_id` for JanusGraph";
        /// Signs for Neptune with the AWS credentials in the environment, the profile or the machine's role
        "iam" = "`false`";
        /// The region to sign for
        "region" = "From the host's name, then AWS's settings";
        /// For a target in [Cosmos DB](#cosmos-db): the graph's partition key
        "partition_key";
    }

    "In a mapping's options" {
        /// `true` is `override` for every property
        "keep_on_null";
        /// Properties, with commas between, whose JSON holds the real ones: `{"k":"age","t":"int","v":"20"}`, or a list
        /// of those under `properties`. `t` is `string`, `int`, `long`, `float`, `double` or `boolean`, and `"c":"set"`
        /// adds to a vertex's set. They keep these types, whatever the label's are. Not for JanusGraph
        "spread";
    }

    "Reading" {
        /// `vertices` or `edges` leaves the other kind out
        "only";
        /// With `only`: reads one table of [declared columns](#declared-columns)
        "columns", "labels";
    }
}
