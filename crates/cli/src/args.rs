//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use graphferry_job::{Dangling, Defines, Endpoint, Hours, Interval, Rate, RejectBudget, Settings, Size};
use graphferry_model::{Mode, Result};
use serde::de::DeserializeOwned;

use crate::dialects::{self, ToolCall};

const OVERVIEW: &str = "\
Endpoints:
  data.csv, 'data/*.parquet', folder/   CSV, TSV, JSON, Parquet or ORC files; options follow as ?name=value
  -                                     standard input or output, as in '-?format=csv'
  NAME.graph                            a graph bundle: Parquet files and a manifest
  s3://BUCKET/PATH                      remote files or a bundle; also oss, gs, hdfs, sftp, ftp and https
  nebula://user@host:9669/SPACE         NebulaGraph; +s after any server's scheme means TLS
  hugegraph://user@host:8080/GRAPH      HugeGraph
  neo4j://user@host:7687                Neo4j
  gremlin://host:8182                   a Gremlin server; also gdb, janusgraph, neptune and cosmos
  postgres://user@host/DATABASE         tables; also mysql, sqlite, clickhouse, hive, maxcompute and bigtable
  kafka://broker/TOPIC                  a stream; also pulsar

Examples:
  graphferry copy 'data/*.csv' routes.graph
  graphferry copy routes.graph nebula://root@localhost:9669/routes
  graphferry query routes.graph 'select count(*) from airport'
  graphferry init 'data/*.csv' -o job.yaml && graphferry run job.yaml

Exit codes:
  0 every row arrived   1 failed   2 bad usage or job, nothing written   3 finished, with rejects or differences";

/// Moves data into, out of and between graph databases.
#[derive(Parser)]
#[command(name = "graphferry", version, after_help = format!("{}\n\n{OVERVIEW}", dialects::help()), max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Where runs keep their checkpoints and rejects [default: .graphferry]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub state_dir: Option<PathBuf>,
    /// Print only errors and rejects
    #[arg(long, short, global = true, display_order = 100)]
    pub quiet: bool,
    /// Serve /metrics for Prometheus and /health, on loopback unless a host is given
    #[arg(long, global = true, value_name = "[HOST:]PORT", display_order = 100)]
    pub metrics: Option<String>,
    /// How to write notes, progress and errors [default: text]
    #[arg(long, global = true, value_name = "FORMAT", display_order = 100)]
    pub log_format: Option<LogFormat>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Move everything in a source to a target, with no job file
    #[command(
        override_usage = "graphferry copy [OPTIONS] <SOURCE> [TARGET]",
        after_help = "Examples:
  graphferry copy 'data/*.csv' routes.graph
  graphferry copy nebula://root@old/routes 'nebula://root@new/routes?partitions=20'
  graphferry copy routes.graph hugegraph://localhost:8080/hugegraph
  graphferry copy orders.csv.gz orders.parquet"
    )]
    Copy {
        /// The source, then the target [default target: ./NAME.graph]. Put a pattern in quotes
        #[arg(required = true, value_name = "ENDPOINT")]
        endpoints: Vec<String>,
        /// Then read the target back, and compare it with the source
        #[arg(long)]
        verify: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Run a job file
    #[command(after_help = "Example:\n  graphferry run job.yaml -D day=2024-03-01 --max-rejects 0.1%")]
    Run {
        /// The job file, native or another tool's
        job: PathBuf,
        #[command(flatten)]
        variables: Variables,
        #[command(flatten)]
        flags: Flags,
        #[command(flatten)]
        engine: EngineFlags,
    },
    /// Check a job against both ends and show what it would do; writes nothing
    #[command(
        override_usage = "graphferry plan [OPTIONS] <JOB>\n       graphferry plan [OPTIONS] <SOURCE> <TARGET>",
        after_help = "Examples:\n  graphferry plan job.yaml\n  graphferry plan 'data/*.csv' routes.graph --mode replace"
    )]
    Plan {
        /// A job file, or a source and a target
        #[arg(required = true, value_name = "WHAT")]
        arguments: Vec<String>,
        #[command(flatten)]
        variables: Variables,
        #[command(flatten)]
        flags: Flags,
    },
    /// Compare a target with its source, element by element
    #[command(
        override_usage = "graphferry verify [OPTIONS] <JOB>\n       graphferry verify [OPTIONS] <SOURCE> <TARGET>",
        after_help = "Examples:
  graphferry verify routes.graph nebula://root@localhost:9669/routes
  graphferry verify job.yaml --repair --delete-extras"
    )]
    Verify {
        /// A job file, or a source and a target
        #[arg(required = true, value_name = "WHAT")]
        arguments: Vec<String>,
        #[command(flatten)]
        how: VerifyFlags,
        #[command(flatten)]
        variables: Variables,
        #[command(flatten)]
        flags: Flags,
    },
    /// Write only what has changed at the source since the last sync, deletes included
    #[command(
        override_usage = "graphferry sync [OPTIONS] <JOB>\n       graphferry sync [OPTIONS] <SOURCE> <TARGET>",
        after_help = "Examples:
  graphferry sync postgres://etl@db/shop nebula://root@localhost:9669/shop
  graphferry sync job.yaml --every 1h"
    )]
    Sync {
        /// A job file, or a source and a target
        #[arg(required = true, value_name = "WHAT")]
        arguments: Vec<String>,
        #[command(flatten)]
        how: SyncFlags,
        #[command(flatten)]
        variables: Variables,
        #[command(flatten)]
        flags: Flags,
    },
    /// Draft a job file that spells out what `copy` would infer
    #[command(
        override_usage = "graphferry init [OPTIONS] <SOURCE> [TARGET]",
        after_help = "Example:\n  graphferry init 'data/*.csv' routes.graph -o job.yaml"
    )]
    Init {
        /// The source, then the target [default target: ./NAME.graph]. Put a pattern in quotes
        #[arg(required = true, value_name = "ENDPOINT")]
        endpoints: Vec<String>,
        /// Write the job to this new file, with paths that start from it, and not to standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print another tool's job file as a native one
    #[command(after_help = "Example:\n  graphferry convert importer.yaml > job.yaml")]
    Convert {
        /// The job file
        job: PathBuf,
        #[command(flatten)]
        variables: Variables,
    },
    /// Go on with an interrupted run
    #[command(mut_args = hide_what_is_fixed, after_help = "Example:\n  graphferry resume --parallel 2")]
    Resume {
        /// The run's name [default: the latest in the state folder]
        run: Option<String>,
        #[command(flatten)]
        variables: Variables,
        #[command(flatten)]
        flags: Flags,
        #[command(flatten)]
        engine: EngineFlags,
    },
    /// Load rejected rows after a fix
    #[command(after_help = "Example:\n  graphferry replay rejects.jsonl --dangling stub")]
    Replay {
        /// The rejects file of an earlier run, with its rows corrected
        #[arg(value_name = "REJECTS")]
        file: PathBuf,
        #[command(flatten)]
        variables: Variables,
        #[command(flatten)]
        flags: Flags,
    },
    /// Show an endpoint's labels, properties, indexes and counts
    #[command(after_help = "Example:\n  graphferry inspect routes.graph")]
    Inspect {
        /// What to look at. Put a pattern in quotes
        endpoint: String,
        /// How to print it
        #[arg(long, default_value = "table")]
        format: Layout,
        /// Also draw it, as a page in this file
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Run SQL over any source, with its labels as tables
    #[command(after_help = "Example:\n  graphferry query routes.graph 'select code from airport limit 5'")]
    Query {
        /// What to read. Put a pattern in quotes
        endpoint: String,
        /// The query
        sql: String,
        /// How to print the rows [default: table on a terminal, otherwise csv]
        #[arg(long, value_parser = ["table", "csv", "json", "jsonl"])]
        format: Option<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// List the options that an endpoint takes
    #[command(after_help = "Example:\n  graphferry options nebula")]
    Options {
        /// A scheme, or `files` [default: list the connectors]
        connector: Option<String>,
    },
    /// Print the script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  graphferry completions bash > /etc/bash_completion.d/graphferry")]
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  graphferry man | man -l -")]
    Man,
    /// Read, write and run jobs for another program, over standard input and output
    Worker,
    /// Another tool's own command line.
    #[command(skip)]
    Tool(ToolCall),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Layout {
    Table,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Engine {
    Local,
    Spark,
    // Spark's driver has started us, and our standard input is a socket to it.
    #[value(hide = true)]
    SparkDriver,
}

#[derive(Args, Default)]
pub struct EngineFlags {
    /// What reads and writes the rows: this process, or the executors of Spark [default: local]
    #[arg(long)]
    pub engine: Option<Engine>,
    /// Arguments for spark-submit, as in '--master yarn --num-executors 20'
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub spark_args: Option<String>,
}

#[derive(Args)]
pub struct VerifyFlags {
    /// Write the missing and differing elements
    #[arg(long)]
    pub repair: bool,
    /// With --repair, also delete the elements that only the target has
    #[arg(long, requires = "repair")]
    pub delete_extras: bool,
    /// Write every difference to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub differences: Option<PathBuf>,
}

#[derive(Args)]
pub struct SyncFlags {
    /// Start a sync this often, until stopped
    #[arg(long, value_name = "TIME")]
    pub every: Option<Interval>,
    /// Refuse to delete more than this of a label in one round [default: 20%]
    #[arg(long, value_name = "N|P%")]
    pub max_deletes: Option<RejectBudget>,
    /// Forget what earlier syncs wrote, and write every row
    #[arg(long)]
    pub reset: bool,
}

/// What a job file is read with.
#[derive(Args, Default)]
pub struct Variables {
    /// Give `${NAME}` in the job file a value; NAME alone takes it from the environment
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = define)]
    defines: Vec<(String, String)>,
    /// The tool that the job file was written for [default: detected]
    #[arg(long, value_name = "TOOL", value_parser = PossibleValuesParser::new(dialects::names()))]
    pub dialect: Option<String>,
    /// That tool's own flags
    #[arg(last = true, value_name = "TOOL'S FLAGS")]
    pub tool_flags: Vec<String>,
}

impl Variables {
    pub fn defines(&self) -> Defines {
        self.defines.iter().cloned().collect()
    }
}

fn define(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => std::env::var(text).map(|value| (text.to_owned(), value)).or(Err("write NAME=VALUE")),
    }
}

#[derive(Args, Default)]
pub struct Flags {
    /// Write the report, or the plan, to this file as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Draw the report, or the plan, as a page in this file
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write rejected rows to this file, as JSON Lines [default: one in the state folder]
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Also send rejected rows to this topic or table
    #[arg(long, value_name = "ENDPOINT")]
    dead_letters: Option<String>,
    /// Succeed with up to this many rejects, and stop at more
    #[arg(long, value_name = "N|P%")]
    max_rejects: Option<RejectBudget>,
    /// What the writes do; `replace` first empties the job's labels [default: upsert]
    #[arg(long, value_parser = word::<Mode>(&["upsert", "insert", "skip", "update", "delete", "replace"]))]
    pub mode: Option<Mode>,
    /// Move only this label; repeat it for more [default: all]
    #[arg(long)]
    label: Vec<String>,
    /// What becomes of an edge whose end is missing [default: reject; allow into NebulaGraph]
    #[arg(long, value_name = "RULE", value_parser = word::<Dangling>(&["allow", "reject", "stub", "fail"]))]
    dangling: Option<Dangling>,
    /// Reading threads, and the most writes at once [default: self-tuning]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroUsize>,
    /// The most to write in a second: rows (5000) or bytes (10MB)
    #[arg(long)]
    rate: Option<Rate>,
    /// A lower rate for some hours, as in 'mon-fri 08:00-20:00=5000'; repeat it for more
    #[arg(long, value_name = "HOURS=RATE", value_parser = rate_during)]
    rate_during: Vec<(Hours, Rate)>,
    /// The time that the job's snapshot is from; its topic is read again from then
    #[arg(long, value_name = "TIME")]
    snapshot_time: Option<String>,
    /// The time that stamps, lifetimes and SQL's `now()` go by [default: now]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    as_of: Option<i64>,
    /// The memory budget; MB and GB are decimal, and MiB, GiB, M and G binary [default: 512MiB]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The time between checkpoints, in ms, s, min or h [default: 2s]
    #[arg(long, value_name = "TIME")]
    checkpoint_every: Option<Interval>,
    /// How long to keep trying a store that fails [default: 1min; for ever in a stream with no end]
    #[arg(long, value_name = "TIME")]
    retry_for: Option<Interval>,
    /// How long an edge of a stream waits for its vertices [default: 90s]
    #[arg(long, value_name = "TIME")]
    wait_for_ends: Option<Interval>,
}

fn seconds(text: &str) -> Result<i64, &'static str> {
    let moment = graphferry_model::parse::moment(text.as_bytes()).ok_or("write a time such as 2026-03-01T08:00:00Z")?;
    Ok(moment.micros.div_euclid(1_000_000))
}

fn rate_during(text: &str) -> Result<(Hours, Rate), &'static str> {
    let (hours, rate) = text.split_once('=').ok_or("write HOURS=RATE, as in 'mon-fri 08:00-20:00=5000'")?;
    Ok((hours.parse()?, rate.trim().parse()?))
}

/// One of some words, read as a job file would read it.
fn word<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value::<T>(word.into()))
}

/// The flags that decide what is written, and so hold for the whole of a run.
const FIXED: [&str; 4] = ["mode", "label", "dangling", "rejects"];

fn hide_what_is_fixed(arg: clap::Arg) -> clap::Arg {
    let fixed = FIXED.contains(&arg.get_id().as_str());
    arg.hide(fixed)
}

impl Flags {
    /// The first flag given that a resumed run cannot take.
    pub fn fixed(&self) -> Option<&'static str> {
        let given = [self.mode.is_some(), !self.label.is_empty(), self.dangling.is_some(), self.rejects.is_some()];
        FIXED.into_iter().zip(given).find_map(|(name, given)| given.then_some(name))
    }

    /// Puts the flags that were given over a job's settings.
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        let job = std::mem::take(settings);
        *settings = Settings {
            mode: self.mode.or(job.mode),
            dangling: self.dangling.or(job.dangling),
            labels: if self.label.is_empty() { job.labels } else { self.label.clone() },
            max_rejects: self.max_rejects.or(job.max_rejects),
            rejects: self.rejects.as_ref().map(std::path::absolute).transpose()?.or(job.rejects),
            dead_letters: self.dead_letters.as_ref().map(Endpoint::new).or(job.dead_letters),
            parallel: self.parallel.map(NonZeroUsize::get).or(job.parallel),
            rate: self.rate.or(job.rate),
            rate_during: if self.rate_during.is_empty() {
                job.rate_during
            } else {
                self.rate_during.iter().cloned().collect()
            },
            snapshot_time: self.snapshot_time.clone().or(job.snapshot_time),
            as_of: self.as_of.or(job.as_of),
            loaded: job.loaded,
            memory: self.memory.map(|size| size.0).or(job.memory),
            checkpoint_every: self.checkpoint_every.map(|interval| interval.0).or(job.checkpoint_every),
            retry_for: self.retry_for.map(|interval| interval.0).or(job.retry_for),
            wait_for_ends: self.wait_for_ends.map(|interval| interval.0).or(job.wait_for_ends),
        };
        Ok(())
    }
}

/// Marks `-?format=csv` as no flag while clap reads it. No real argument can hold this character.
const NOT_A_FLAG: char = '\0';

/// Reads the process's arguments.
pub fn parse() -> Result<Cli, clap::Error> {
    if let Some(call) = ToolCall::parse(std::env::args_os().collect()) {
        return call.map(|call| Cli {
            state_dir: call.path("state-dir"),
            quiet: false,
            metrics: None,
            log_format: None,
            command: Command::Tool(call),
        });
    }
    let mark = |argument: std::ffi::OsString| match argument.to_str() {
        Some(text) if text.starts_with("-?") && text.contains('=') => format!("{NOT_A_FLAG}{text}").into(),
        _ => argument,
    };
    let mut cli = Cli::try_parse_from(std::env::args_os().map(mark))?;
    let endpoints = match &mut cli.command {
        Command::Copy { endpoints, .. } | Command::Init { endpoints, .. } => endpoints.as_mut_slice(),
        Command::Plan { arguments, .. } | Command::Verify { arguments, .. } | Command::Sync { arguments, .. } => {
            arguments
        }
        Command::Inspect { endpoint, .. } | Command::Query { endpoint, .. } => std::slice::from_mut(endpoint),
        _ => &mut [],
    };
    endpoints.iter_mut().for_each(|endpoint| endpoint.retain(|c| c != NOT_A_FLAG));
    Ok(cli)
}
