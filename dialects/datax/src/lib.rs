//! The job files of DataX and DataWorks.
