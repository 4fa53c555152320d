//! The job files of hugegraph-loader.
