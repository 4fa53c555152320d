//! The options, as users read of them.

graphferry_connector::reference! {
    "topics";

    "Connecting" {
        /// The authorities to trust, in place of the system's
        "ca_file";
        /// The client's certificate and key, in PEM form
        "client_cert_file", "client_key_file";
        /// A token: Pulsar's, or Kafka's OAUTHBEARER
        "token";
        /// A file that holds the token. It is read again for each login, so it can be renewed
        "token_file";
        /// Kafka: `plain` (the default with a user), `scram-sha-256` or `scram-sha-512`. Kerberos is not supported
        "sasl";
        /// Kafka: a property of librdkafka, such as `kafka.client.id=ferry`. Those that the guarantees depend on
        /// are refused
        "kafka.NAME";
    }

    "Reading" {
        /// A regular expression that a topic's whole name must match
        "pattern";
        /// The consumer group, or Pulsar's subscription
        "group" = "Named after the target and the labels";
        /// `earliest`, `latest`, a time, or offsets
        "start" = "The group's position, or else `earliest`";
        /// `latest` (the end when the run starts), a time, or offsets. The message at `stop` is not read
        "stop" = "Never";
        /// Whether `start` also applies to a topic in which the group has a position
        "rewind" = "`true`, but `false` for `start=latest`";
        /// `skip` goes on when the broker has dropped messages that were yet to be read
        "dropped" = "`fail`";
        /// `json`, `csv` or `tsv`; [`avro`, `protobuf` or `connect`](#schemas);
        /// [`debezium`, `canal`, `maxwell` or `ogg`](#change-events)
        "format" = "`json`";
        /// Names, each with an optional type: `id:long,name,opened:date`. Needed for `csv` and `tsv`. In JSON, they are
        /// columns even if no message has them. A last name `...` leaves out all others
        "columns";
        /// The label of all rows
        "label" = "The topic or table";
        /// JSON: the column that a message's key stands for, where the value lacks it. A tombstone then deletes
        "key";
        /// Extra columns: any of `_topic`, `_partition`, `_offset`, `_timestamp` and `_key`, with commas between
        "metadata";
    }

    "Schemas" {
        /// An Avro record's schema or a `.proto` file, as text or by its path. The file can import only Google's
        /// well-known types
        "schema", "schema_file";
        /// The Protobuf message, if the file has several
        "message";
        /// Reading: `true` passes over the header of Confluent's wire format. No registry is asked, so all messages
        /// must have the given schema
        "registry_header" = "`false`";
    }

    "Writing" {
        /// Any that is [read](#reading), except `connect`
        "format" = "`json`";
        /// The columns of the message's key, with commas between, or `none`
        "key" = "The element's identity, or the primary key";
        /// `false` mixes the plain rows of several tables in a topic, with no `~label`
        "table_names" = "`true`";
        /// The partition of all messages
        "partition" = "By key";
        /// For `csv` and `tsv`: any text
        "delimiter" = "By format";
        /// For those: `none` writes values bare, and rejects one that holds the delimiter
        "quote" = "`\"`";
        /// For those: what a null is written as
        "null" = "Empty";
    }

    "Pulsar" {
        /// `TENANT/NAMESPACE` of the topics that name none, and of those that `pattern` is matched against, by their
        /// short names
        "namespace" = "`public/default`";
        /// Writing: `lz4`, `zlib`, `zstd` or `snappy`. All of them are read
        "compression" = "`none`";
    }
}
