//! The parts of Pulsar's protocol that we use. Ids are signed here, as they are in the broker.

macro_rules! messages {
    ($($name:ident { $($tag:tt $label:ident $kind:ident $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $(#[prost($kind, $label, tag = $tag)] pub $field: $type,)* }
    )*};
}

messages! {
    Id {
        1 required int64 ledger: i64,
        2 required int64 entry: i64,
        4 optional int32 index: Option<i32>,
    }
    Metadata {
        1 required bytes producer: Vec<u8>,
        2 required uint64 sequence: u64,
        3 required int64 time: i64,
        6 optional bytes key: Option<Vec<u8>>,
        8 optional int32 compression: Option<i32>,
        9 optional uint32 full_size: Option<u32>,
        11 optional int32 batch: Option<i32>,
        13 repeated bytes encryption_keys: Vec<Vec<u8>>,
        17 optional bool is_key_base64: Option<bool>,
        25 optional bool is_null: Option<bool>,
        26 optional bytes chunks_of: Option<Vec<u8>>,
        27 optional int32 chunks: Option<i32>,
        29 optional int32 chunk: Option<i32>,
        30 optional bool is_key_null: Option<bool>,
    }
    InBatch {
        2 optional bytes key: Option<Vec<u8>>,
        3 required int32 size: i32,
        4 optional bool is_compacted_out: Option<bool>,
        6 optional bool is_key_base64: Option<bool>,
        9 optional bool is_null: Option<bool>,
        10 optional bool is_key_null: Option<bool>,
    }
    Features {
        1 optional bool renews_login: Option<bool>,
        5 optional bool describes_without_creating: Option<bool>,
    }
    Login {
        1 optional string method: Option<String>,
        2 optional bytes secret: Option<Vec<u8>>,
    }
    Empty {}
    Connect {
        1 required string client: String,
        3 optional bytes secret: Option<Vec<u8>>,
        4 required int32 version: i32,
        5 optional string method: Option<String>,
        6 optional string proxy_to: Option<String>,
        10 required message features: Features,
    }
    Connected {
        3 optional int32 max_message_bytes: Option<i32>,
        4 required message features: Features,
    }
    Subscribe {
        1 required string topic: String,
        2 required string subscription: String,
        3 required int32 sharing: i32,
        4 required uint64 consumer: u64,
        5 required uint64 request: u64,
        6 required string consumer_name: String,
        7 required int32 rank: i32,
        8 required bool is_durable: bool,
        9 optional message start: Option<Id>,
        13 required bool starts_at_earliest: bool,
        15 required bool creates_topic: bool,
    }
    Producer {
        1 required string topic: String,
        2 required uint64 producer: u64,
        3 required uint64 request: u64,
    }
    Publish {
        1 required uint64 producer: u64,
        2 required uint64 sequence: u64,
        3 required int32 messages: i32,
    }
    Receipt {
        2 required uint64 sequence: u64,
    }
    NotPublished {
        2 required uint64 sequence: u64,
        3 required int32 code: i32,
        4 required string reason: String,
    }
    Delivery {
        1 required uint64 consumer: u64,
        2 required message id: Id,
    }
    Ack {
        1 required uint64 consumer: u64,
        2 required bool is_cumulative: bool,
        3 required message id: Id,
        8 required uint64 request: u64,
    }
    Acked {
        4 optional int32 code: Option<i32>,
        5 required string reason: String,
        6 required uint64 request: u64,
    }
    Flow {
        1 required uint64 consumer: u64,
        2 required uint32 permits: u32,
    }
    Success {
        1 required uint64 request: u64,
    }
    Refusal {
        1 required uint64 request: u64,
        2 required int32 code: i32,
        3 required string reason: String,
    }
    About {
        1 required uint64 consumer: u64,
        2 required uint64 request: u64,
    }
    Producing {
        1 required uint64 request: u64,
        2 required bytes name: Vec<u8>,
    }
    Describe {
        1 required string topic: String,
        2 required uint64 request: u64,
        6 required bool creates_topic: bool,
    }
    Described {
        1 required uint32 partitions: u32,
        2 required uint64 request: u64,
        4 optional int32 code: Option<i32>,
        5 required string reason: String,
    }
    Lookup {
        1 required string topic: String,
        2 required uint64 request: u64,
        3 required bool is_authoritative: bool,
    }
    Owner {
        1 required string url: String,
        2 required string tls_url: String,
        3 required bool is_final: bool,
        4 required uint64 request: u64,
        5 required bool is_authoritative: bool,
        6 optional int32 code: Option<i32>,
        7 required string reason: String,
        8 required bool is_behind_proxy: bool,
    }
    AskStats {
        1 required uint64 request: u64,
        4 required uint64 consumer: u64,
    }
    Stats {
        1 required uint64 request: u64,
        2 optional int32 code: Option<i32>,
        3 required string reason: String,
        15 required uint64 backlog: u64,
    }
    Seek {
        1 required uint64 consumer: u64,
        2 required uint64 request: u64,
        3 optional message id: Option<Id>,
        4 optional int64 time: Option<i64>,
    }
    Last {
        1 required message id: Id,
        2 required uint64 request: u64,
        3 optional message acknowledged: Option<Id>,
    }
    Turn {
        1 required uint64 consumer: u64,
        2 required bool is_active: bool,
    }
    List {
        1 required uint64 request: u64,
        2 required string namespace: String,
    }
    Listed {
        1 required uint64 request: u64,
        2 repeated string topics: Vec<String>,
    }
    Renewal {
        1 required string client: String,
        2 required message login: Login,
        3 required int32 version: i32,
    }
}

macro_rules! commands {
    ($($tag:tt $name:ident($type:ty),)*) => {
        #[derive(Clone, PartialEq, prost::Oneof)]
        pub enum Command { $(#[prost(message, tag = $tag)] $name($type),)* }

        impl From<Command> for Envelope {
            fn from(command: Command) -> Self {
                Self { kind: match command { $(Command::$name(_) => $tag,)* }, command: Some(command) }
            }
        }
    };
}

commands! {
    2 Connect(Connect),
    3 Connected(Connected),
    4 Subscribe(Subscribe),
    5 Producer(Producer),
    6 Publish(Publish),
    7 Receipt(Receipt),
    8 NotPublished(NotPublished),
    9 Delivery(Delivery),
    10 Ack(Ack),
    11 Flow(Flow),
    13 Success(Success),
    14 Refusal(Refusal),
    15 CloseProducer(Empty),
    16 CloseConsumer(About),
    17 Producing(Producing),
    18 Ping(Empty),
    19 Pong(Empty),
    21 Describe(Describe),
    22 Described(Described),
    23 Lookup(Lookup),
    24 Owner(Owner),
    25 AskStats(AskStats),
    26 Stats(Stats),
    28 Seek(Seek),
    29 AskLast(About),
    30 Last(Last),
    31 Turn(Turn),
    32 List(List),
    33 Listed(Listed),
    36 Challenge(Empty),
    37 Renewal(Renewal),
    38 Acked(Acked),
}

/// A command's kind is also the tag of its field. One that we do not know is `None`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Envelope {
    #[prost(int32, required, tag = 1)]
    pub kind: i32,
    #[prost(
        oneof = "Command",
        tags = "2,3,4,5,6,7,8,9,10,11,13,14,15,16,17,18,19,21,22,23,24,25,26,28,29,30,31,32,33,36,37,38"
    )]
    pub command: Option<Command>,
}

/// The request that the answers to `Connect` stand for.
pub const HANDSHAKE: u64 = u64::MAX;

impl Command {
    /// The request that this answers. A publication's sequence number is its request.
    pub fn request(&self) -> Option<u64> {
        match *self {
            Self::Connected(_) => Some(HANDSHAKE),
            Self::Receipt(Receipt { sequence: request })
            | Self::NotPublished(NotPublished { sequence: request, .. })
            | Self::Success(Success { request })
            | Self::Refusal(Refusal { request, .. })
            | Self::Producing(Producing { request, .. })
            | Self::Described(Described { request, .. })
            | Self::Owner(Owner { request, .. })
            | Self::Stats(Stats { request, .. })
            | Self::Last(Last { request, .. })
            | Self::Listed(Listed { request, .. })
            | Self::Acked(Acked { request, .. }) => Some(request),
            _ => None,
        }
    }

    /// The broker's [`code`] and words, if this is a refusal.
    pub fn refusal(&self) -> Option<(i32, &str)> {
        match self {
            Self::Refusal(Refusal { code, reason, .. })
            | Self::NotPublished(NotPublished { code, reason, .. })
            | Self::Described(Described { code: Some(code), reason, .. })
            | Self::Owner(Owner { code: Some(code), reason, .. })
            | Self::Stats(Stats { code: Some(code), reason, .. })
            | Self::Acked(Acked { code: Some(code), reason, .. }) => Some((*code, reason)),
            _ => None,
        }
    }
}

/// Why a broker refuses.
pub mod code {
    pub const AUTHENTICATION: i32 = 3;
    pub const AUTHORIZATION: i32 = 4;
    pub const CONSUMER_BUSY: i32 = 5;
    pub const QUOTA_HOLDS: i32 = 7;
    pub const QUOTA_EXCEEDED: i32 = 8;
    pub const UNSUPPORTED: i32 = 10;
    pub const NO_TOPIC: i32 = 11;
    pub const NO_SUBSCRIPTION: i32 = 12;
    pub const TOO_MANY_REQUESTS: i32 = 14;
    pub const TERMINATED: i32 = 15;
    pub const INVALID_NAME: i32 = 17;
    pub const INCOMPATIBLE_SCHEMA: i32 = 18;
    pub const NOT_ALLOWED: i32 = 22;
    pub const FENCED: i32 = 25;
}
