//! The options, as users read of them.

graphferry_connector::reference! {
    "neo4j";

    "Connecting" {
        /// A bearer token or a Base64 Kerberos ticket, in place of a password
        "token", "kerberos_token";
        /// A PEM file with the certificates to trust
        "ca_file" = "The system's";
        /// Seconds that the server can be silent
        "timeout" = "180";
        /// The property that holds vertex ids, for labels that graphferry has not written before
        "id_property" = "See [Writing a graph](#writing-a-graph)";
        /// The most rows that a transaction writes
        "batch_rows" = "20,000; 1,000 with `cypher`";
        /// A statement to read from or write through
        "cypher";
    }

    "In a mapping's options" {
        /// Another name for the property that identifies an element
        "id_property";
        /// The column's text is a `point`, `duration`, `zoned_time`, `zoned_datetime`, `local_time`, `local_datetime`,
        /// `date`, or [JSON](#reading-a-graph) of `any` type
        "type.PROPERTY";
    }

    "Writing through cypher" {
        /// Another name for `$batch`
        "batch_parameter";
        /// The most transactions at once. With more than one, rows apply in no order
        "lanes" = "1";
        /// `true` if running it twice on a row does no harm. Otherwise the rows of a commit whose answer is lost are
        /// reported as `unknown`
        "repeatable" = "`false`";
    }
}
