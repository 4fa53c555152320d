//! The options, as users read of them.

graphferry_connector::reference! {
    "nebula";

    "Connecting" {
        /// Seconds to wait for one answer
        "timeout" = "`120`";
        /// PEM certificates to trust, with `nebula+s://`
        "ca_file" = "The system's authorities";
        /// A PEM certificate and its key, for daemons that ask for one
        "client_cert_file", "client_key_file" = "None";
        /// `metad`, `storaged` or both: daemons to reach without TLS, with `nebula+s://`
        "unencrypted" = "None";
        /// Every metad, as `host:port,host:port`
        "metad" = "What `SHOW HOSTS META` gives";
        /// `inner[:port]=outer[:port],…`: where the cluster's own addresses are from here
        "address_map" = "None";
    }

    "Writing" {
        /// The path that rows take: `ngql`, `direct` or `sst`. `statements` [runs each row](#statements)
        "write" = "`auto`";
        /// With `write=statements`: `true` sends a statement again if its answer is lost
        "repeatable" = "`false`";
        /// `server` reads [times without a zone](nebula-schema.md#values) in graphd's
        "time_zone" = "`utc`";
    }

    "In a mapping's options" {
        /// `true` writes each row whole, although it lacks some properties
        "whole_row" = "`false`";
        /// What the [delete of a vertex](#deleting-vertices) removes: `tag`, `vertex` or `vertex_with_edges`
        "delete";
    }

    "A new space" {
        /// The space's `partition_num`
        "partitions" = "That of a copied space; else 10 for each online storaged";
        /// The space's `replica_factor`
        "replicas" = "That of a copied space, or else 3; fewer if too few storaged are online";
        /// `int64` or `fixed_string(N)`
        "vid_type" = "That of a copied space; `int64` if all ids are `long`; else twice the longest id, and at least 32";
        /// `true` stores each id as `hash(text)` in an `int64` space
        "hash_ids" = "Off";
        /// `false` makes a missing space, tag, edge type or property an error
        "create" = "`true`";
    }

    "With write=sst" {
        /// Every `--data_path` of every storaged, with commas between them: local, mounted or `sftp://`. Each gets the
        /// files of the partitions that it holds, in `nebula/SPACE_ID/download/`. storaged must be able to read what
        /// this user writes
        "data_dirs";
        /// A folder or remote store that gets `PARTITION/*.sst`. From `hdfs://host:port/folder` the cluster downloads
        /// them, for which metad and every storaged need the command `hdfs`. Any other place needs `ingest=false`
        "sst_to";
        /// `true` allows a load through HDFS without `data_dirs`; see [leftover files](#leftover-files)
        "leave_downloads" = "`false`";
        /// `false` creates the schema and writes the files, but **loads no rows**: `written` then counts rows in files.
        /// The summary ends with the statements that load them, and the report has them in `notes`
        "ingest" = "`true`";
        /// `false` skips the `STATS` job after the ingest, which walks all keys of the space
        "count" = "`true`";
        /// Whether storaged has `use_vertex_key`. No statement shows that flag, so the default follows graphd's
        /// `graph_use_vertex_key`, and is true before 3.3
        "vertex_keys";
    }

    "Reading" {
        /// `direct` scans storaged, partition by partition. `ngql` needs only graphd. `auto` is `direct` if there is
        /// [direct access](#direct-access). One line says which is used, and why
        "read" = "`auto`";
        /// Strings that hold bytes, as `LABEL.PROPERTY` with commas between. Without it, a row with a string that is
        /// not UTF-8 is rejected
        "binary";
        /// Gives every edge its rank as `~key`. Without it, an edge type that graphferry made keeps the key that it was
        /// loaded with, and an edge that somebody gave another rank is rejected
        "ranks" = "`false`";
    }
}
