//! The job files of SeaTunnel.
