//! The job files of nebula-importer.
