//! The job files of nebula-exchange.
