//! What all clients share: logging in, the words of an error, and calls that must not hang.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use graphferry_model::{Error, ErrorKind, Result};
use graphferry_topics::{Partition, Places};
use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use secrecy::ExposeSecret;

use crate::options::{Settings, Token};

/// How long one request may take.
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// How often a call that waits looks at the client's events.
pub const GLANCE: Duration = Duration::from_millis(50);
/// How long a client is given to leave its group.
const FAREWELL: Duration = Duration::from_secs(3);

/// A change of a member's partitions. The group waits until the member has made it.
pub enum Change {
    Assign(Vec<Partition>),
    Revoke,
}

/// Receives a client's events.
pub struct Events {
    pub settings: Arc<Settings>,
    /// The latest failure of a connection, which says more than the timeout that follows from it.
    trouble: Mutex<Option<(Code, String)>>,
    pub change: Mutex<Option<Change>>,
    is_closing: AtomicBool,
    /// For a producer: how many messages are answered, and the index and error of each that failed.
    pub deliveries: Mutex<(usize, Vec<(usize, Code)>)>,
}

impl Events {
    pub fn new(settings: &Arc<Settings>) -> Self {
        let (trouble, change, is_closing, deliveries) = Default::default();
        Self { settings: settings.clone(), trouble, change, is_closing, deliveries }
    }

    /// Fails if a broker has refused the login, or the client its certificate.
    pub fn check_login(&self) -> Result<()> {
        let refusal = self.trouble.lock().take_if(|(code, _)| is_refusal(*code));
        let Some((_, reason)) = refusal else { return Ok(()) };
        let kind =
            if self.settings.has_worked.load(Ordering::Relaxed) { ErrorKind::Transient } else { ErrorKind::Usage };
        Err(Error::new(kind, format!("cannot log in to Kafka: {reason}")))
    }

    /// The error for a request that failed with this code.
    pub fn failure(&self, doing: &str, code: Code) -> Error {
        if let Err(refusal) = self.check_login() {
            return refusal;
        }
        let is_silence = matches!(
            code,
            Code::OperationTimedOut | Code::BrokerTransportFailure | Code::AllBrokersDown | Code::MessageTimedOut
        );
        let trouble = self.trouble.lock().take().filter(|_| is_silence);
        let reason = trouble.map_or_else(|| code.to_string(), |(_, reason)| reason);
        let kind = if is_lasting(code) { ErrorKind::Failed } else { ErrorKind::Transient };
        Error::new(kind, format!("cannot {doing} at {}: {reason}", self.settings.hosts))
    }

    pub fn error_of(&self, doing: &str, cause: &KafkaError) -> Error {
        match cause.rdkafka_error_code() {
            Some(code) => self.failure(doing, code),
            None => Error::transient(format!("cannot {doing} at {}: {cause}", self.settings.hosts)),
        }
    }
}

fn is_refusal(code: Code) -> bool {
    matches!(code, Code::Authentication | Code::SaslAuthenticationFailed | Code::SSL)
}

/// Whether trying again cannot help.
pub fn is_lasting(code: Code) -> bool {
    matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::InvalidTopic
            | Code::InvalidGroupId
            | Code::InvalidSessionTimeout
            | Code::InconsistentGroupProtocol
            | Code::FencedInstanceId
            | Code::UnsupportedVersion
            | Code::UnsupportedFeature
            | Code::BadCompression
            | Code::BadMessage
            | Code::NotImplemented
            | Code::InvalidArgument
    )
}

impl ClientContext for Events {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        let mut trouble = self.trouble.lock();
        let says_less = matches!(code, Code::AllBrokersDown | Code::PartitionEOF);
        if !says_less && trouble.as_ref().is_none_or(|(earlier, _)| !is_refusal(*earlier)) {
            // A connection that is cut during the handshake is no refusal, and an alert after it is one.
            let code = match (code, reason.contains("certificate") || reason.contains("alert handshake failure")) {
                (Code::SSL | Code::BrokerTransportFailure, true) => Code::SSL,
                (Code::SSL, false) => Code::BrokerTransportFailure,
                _ => code,
            };
            *trouble = Some((code, reason.to_owned()));
        }
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        /// The broker knows when a token expires. This only says when to read its file again.
        const LIFETIME: Duration = Duration::from_secs(5);
        let token = match self.settings.token.as_ref().ok_or("set the option `token` or `token_file`")? {
            Token::Given(token) => token.expose_secret().to_owned(),
            Token::File(file) => std::fs::read_to_string(file)?,
        };
        let lifetime_ms = (SystemTime::UNIX_EPOCH.elapsed()? + LIFETIME).as_millis() as i64;
        Ok(OAuthToken { token: token.trim().to_owned(), principal_name: "graphferry".to_owned(), lifetime_ms })
    }
}

impl ConsumerContext for Events {
    /// Only takes note, so that what the target holds can be committed before the partitions go.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        if self.is_closing.load(Ordering::Relaxed) {
            return drop(consumer.unassign());
        }
        let assigns = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let partitions = list.elements().into_iter().map(|element| partition(element.topic(), element.partition()));
        *self.change.lock() = Some(if assigns { Change::Assign(partitions.collect()) } else { Change::Revoke });
    }
}

impl ProducerContext for Events {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult, index: usize) {
        let (answered, failed) = &mut *self.deliveries.lock();
        *answered += 1;
        failed
            .extend(outcome.as_ref().err().map(|(cause, _)| (index, cause.rdkafka_error_code().unwrap_or(Code::Fail))));
    }
}

/// A consumer of librdkafka, which also answers questions about a cluster. Dropping it does not wait for a dead broker.
pub struct Client(Option<Arc<BaseConsumer<Events>>>);

impl Client {
    /// With `properties` where the user has set none.
    pub fn new(settings: &Arc<Settings>, group: Option<&str>, properties: &[(&str, &str)]) -> Result<Self> {
        let mut config = settings.config(properties);
        config.set("isolation.level", "read_committed").set("allow.auto.create.topics", "false");
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        config.set("enable.partition.eof", "true").set("auto.offset.reset", "error");
        if let Some(group) = group {
            config.set("group.id", group);
        }
        let client = Self(Some(Arc::new(config.create_with_context(Events::new(settings)).map_err(unusable)?)));
        // The first event asks for the token.
        client.drain();
        Ok(client)
    }

    fn drain(&self) {
        for _ in 0..16 {
            self.poll(Duration::ZERO);
        }
    }

    /// Runs a request, and meanwhile looks for a refused login and a request to stop. A client that has partitions
    /// can lose events by it, and must not read on.
    pub fn ask<T: Send + 'static>(
        &self,
        doing: &str,
        request: impl FnOnce(&BaseConsumer<Events>) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let events = self.context();
        let glance = || {
            self.drain();
            events.settings.context.check_stop().and_then(|()| events.check_login())
        };
        self.drain();
        // A refusal from before this request may be of a token that is renewed by now.
        events.trouble.lock().take_if(|_| events.settings.has_worked.load(Ordering::Relaxed));
        let answer = self.patiently(doing, request, glance)?.map_err(|cause| events.error_of(doing, &cause))?;
        events.settings.has_worked.store(true, Ordering::Relaxed);
        Ok(answer)
    }

    /// Whether a position is outside of what the broker has. One past the end is of messages that were lost with a
    /// leader, or of an earlier topic of this name.
    pub fn has_dropped(&self, partition: &Partition, position: u64) -> Result<bool> {
        let Partition { topic, number } = partition.clone();
        let range = move |consumer: &BaseConsumer<_>| consumer.fetch_watermarks(&topic, number.cast_signed(), TIMEOUT);
        let (first, end) = self.ask("find offsets", range)?;
        Ok(!(first..=end).contains(&position.cast_signed()))
    }

    /// Runs a call on a thread of its own, since some wait for as long as a broker is down.
    pub fn patiently<T: Send + 'static>(
        &self,
        doing: &str,
        call: impl FnOnce(&BaseConsumer<Events>) -> T + Send + 'static,
        mut glance: impl FnMut() -> Result<()>,
    ) -> Result<T> {
        let ((sender, answer), consumer, started) = (mpsc::channel(), Arc::clone(self), Instant::now());
        std::thread::spawn(move || drop(sender.send(call(&consumer))));
        loop {
            match answer.recv_timeout(GLANCE) {
                Ok(answer) => return Ok(answer),
                Err(mpsc::RecvTimeoutError::Timeout) if started.elapsed() < TIMEOUT => glance()?,
                Err(_) => return Err(self.context().failure(doing, Code::OperationTimedOut)),
            }
        }
    }
}

impl Deref for Client {
    type Target = Arc<BaseConsumer<Events>>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let Some(consumer) = self.0.take() else { return };
        let (done, closed) = mpsc::channel::<()>();
        let is_member = consumer.subscription().is_ok_and(|topics| topics.count() > 0);
        std::thread::spawn(move || {
            consumer.context().is_closing.store(true, Ordering::Relaxed);
            if consumer.context().change.lock().take().is_some() {
                let _ = consumer.unassign();
            }
            drop((consumer, done));
        });
        if is_member {
            let _ = closed.recv_timeout(FAREWELL);
        }
    }
}

/// The error for properties that do not go together.
pub fn unusable(cause: KafkaError) -> Error {
    match cause {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => {
            Error::usage(format!("cannot set up Kafka's client: {reason}"))
        }
        _ => Error::usage("an option of Kafka holds a zero byte"),
    }
}

pub fn partition(topic: &str, number: i32) -> Partition {
    Partition { topic: topic.into(), number: number.unsigned_abs() }
}

/// Partitions, each with an offset or a time.
pub fn list<'a>(items: impl IntoIterator<Item = (&'a Partition, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in items {
        list.add_partition_offset(&partition.topic, partition.number.cast_signed(), offset)?;
    }
    Ok(list)
}

pub fn list_of(places: &Places) -> KafkaResult<TopicPartitionList> {
    list(places.iter().map(|(partition, place)| (partition, Offset::Offset(place.entry.cast_signed()))))
}

/// The offsets in an answer, for the partitions that have one.
pub fn places(list: &TopicPartitionList) -> KafkaResult<Places> {
    let mut places = Places::new();
    for element in list.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            places.insert(partition(element.topic(), element.partition()), offset.unsigned_abs().into());
        }
    }
    Ok(places)
}

/// The first offsets at or after a time, at the beginning or at the end.
pub fn offsets(consumer: &BaseConsumer<Events>, partitions: &[Partition], at: Offset) -> KafkaResult<Places> {
    if partitions.is_empty() {
        return Ok(Places::new());
    }
    let found = places(&consumer.offsets_for_times(list(partitions.iter().map(|one| (one, at)))?, TIMEOUT)?)?;
    let is_whole = found.len() == partitions.len() || matches!(at, Offset::Offset(_));
    if is_whole { Ok(found) } else { Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)) }
}

/// The positions of a consumer's group.
pub fn committed(consumer: &BaseConsumer<Events>, partitions: &[Partition]) -> KafkaResult<Places> {
    if partitions.is_empty() {
        return Ok(Places::new());
    }
    places(&consumer.committed_offsets(list(partitions.iter().map(|one| (one, Offset::Invalid)))?, TIMEOUT)?)
}

pub fn commit(consumer: &BaseConsumer<Events>, places: &Places) -> KafkaResult<()> {
    consumer.commit(&list_of(places)?, CommitMode::Sync)
}
