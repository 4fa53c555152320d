//! What tests and benchmarks need of any message broker.

mod model;

pub use model::model;

/// Writes values to one partition, and returns once the broker has them.
pub type Producer = Box<dyn FnMut(&[String]) + Send>;

/// A running broker.
pub trait Topics {
    /// Its name and version.
    fn name(&self) -> String;

    /// The endpoint of topics, with commas between and without options.
    fn url(&self, topics: &str) -> String;

    /// Options of a source, as `&NAME=VALUE…`, that make its group soon notice when it is killed.
    fn lively_options(&self) -> &'static str {
        ""
    }

    /// Creates a topic.
    fn create(&self, topic: &str, partitions: u32);

    /// A producer, which need not outlive a restart.
    fn producer(&self, topic: &str, partition: u32) -> Producer;

    /// The values of the messages in a partition, which must not be compressed.
    fn values(&self, topic: &str, partition: u32) -> Vec<String>;

    /// Kills it, and starts it on the same port and data.
    fn restart(&mut self);
}
