//! Timing a program, and showing the medians.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use comfy_table::{CellAlignment, Table, presets};

/// What one run cost. Times are in seconds.
#[derive(Clone)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    /// By the name of each kind of server.
    pub server_cpu: Vec<(&'static str, f64)>,
    pub peak_mib: f64,
}

/// Runs a program, which must succeed. Gives its cost and all that it printed.
pub fn measure(mut command: Command) -> Result<(Cost, String)> {
    // On Linux a child's peak memory starts from its parent's, which this resets.
    let _ = std::fs::write("/proc/self/clear_refs", "5");
    let program = command.get_program().display().to_string();
    let (mut reader, writer) = std::io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let started = Instant::now();
    let pid = command.spawn().with_context(|| format!("cannot run {program}"))?.id();
    // Closes our copies of the pipe.
    drop(command);
    let mut output = Vec::new();
    reader.read_to_end(&mut output)?;
    let (status, usage) = wait(pid)?;
    let wall = started.elapsed().as_secs_f64();

    let output = String::from_utf8_lossy(&output).into_owned();
    ensure!(status == 0, "{program} failed:\n{output}");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let per_mib = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    let cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Ok((Cost { wall, cpu, server_cpu: Vec::new(), peak_mib: usage.ru_maxrss as f64 / f64::from(per_mib) }, output))
}

#[expect(unsafe_code, reason = "the standard library does not give a child's resource usage")]
fn wait(pid: u32) -> std::io::Result<(i32, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and both pointers outlive the call.
    unsafe {
        let mut usage = std::mem::zeroed();
        if libc::wait4(pid as libc::pid_t, &mut status, 0, &mut usage) < 0 {
            return Err(std::io::Error::last_os_error());
        }
        Ok((status, usage))
    }
}

/// As [`measure`], with the CPU time of each kind of server's processes, including the flushes that the run leaves them.
pub fn measure_with_servers(command: Command, servers: &[(&'static str, Vec<u32>)]) -> Result<(Cost, String)> {
    let before = cpu_once_idle(servers)?;
    let (cost, output) = measure(command)?;
    let spent = cpu_once_idle(servers)?.into_iter().zip(before).map(|(after, before)| after - before);
    Ok((Cost { server_cpu: servers.iter().map(|(name, _)| *name).zip(spent).collect(), ..cost }, output))
}

/// The CPU time so far of each kind of server, once none is busy.
pub fn cpu_once_idle(servers: &[(&str, Vec<u32>)]) -> Result<Vec<f64>> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let of_process = |pid: &u32| -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).context("a server's CPU time needs /proc")?;
        // Its own, and that of the children that have ended, which is where PostgreSQL does its work.
        let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4);
        Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    };
    let cpu = || servers.iter().map(|(_, pids)| pids.iter().map(of_process).sum()).collect::<Result<Vec<f64>>>();
    for _ in 0..600 {
        let earlier = cpu()?;
        std::thread::sleep(Duration::from_millis(500));
        if cpu()?.iter().zip(&earlier).all(|(now, earlier)| now - earlier < 0.03) {
            return Ok(earlier);
        }
    }
    bail!("the server has been busy for five minutes; does something else use it?")
}

/// The runs of one program on one input.
pub struct Series {
    name: String,
    rows: u64,
    runs: Vec<Cost>,
}

impl Series {
    pub fn new(name: impl Into<String>, rows: u64) -> Self {
        Self { name: name.into(), rows, runs: Vec::new() }
    }

    pub fn push(&mut self, cost: Cost) {
        if cost.wall > 1.0 {
            eprintln!("  {}: {:.1} s", self.name, cost.wall);
        }
        self.runs.push(cost);
    }

    /// The median of each figure.
    pub fn median(&self) -> Cost {
        let median = |figure: &dyn Fn(&Cost) -> f64| {
            let mut values: Vec<f64> = self.runs.iter().map(figure).collect();
            values.sort_by(f64::total_cmp);
            (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
        };
        let servers = self.runs[0].server_cpu.iter().enumerate();
        Cost {
            wall: median(&|cost| cost.wall),
            cpu: median(&|cost| cost.cpu),
            server_cpu: servers.map(|(index, (name, _))| (*name, median(&|cost| cost.server_cpu[index].1))).collect(),
            peak_mib: median(&|cost| cost.peak_mib),
        }
    }

    /// Rows per second, at the median.
    pub fn rate(&self) -> f64 {
        self.rows as f64 / self.median().wall
    }

    /// Prints how we compare with a peer on the same input.
    pub fn print_against(&self, peer: &Self) {
        let (ours, theirs) = (self.median(), peer.median());
        let of_servers = |cost: &Cost| cost.server_cpu.iter().map(|(_, seconds)| seconds).sum::<f64>();
        let server = (of_servers(&theirs) > 0.0)
            .then(|| format!(", {:.2}x the server CPU", of_servers(&ours) / of_servers(&theirs)));
        println!(
            "{} against {}: {:.2}x the rate, {:.3}x the client CPU{}, {:.2}x the memory",
            self.name,
            peer.name,
            self.rate() / peer.rate(),
            ours.cpu / theirs.cpu,
            server.unwrap_or_default(),
            ours.peak_mib / theirs.peak_mib,
        );
    }
}

pub fn print_medians(title: &str, all: &[&Series]) {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN);
    let servers = all[0].median().server_cpu.into_iter().map(|(name, _)| format!("{name} CPU µs/row"));
    let first = ["", "runs", "wall s", "range s", "rows/s", "client CPU µs/row"].map(String::from);
    table.set_header(first.into_iter().chain(servers).chain(["peak MiB".to_owned()]));
    for series in all {
        let median = series.median();
        let per_row = |seconds: f64| format!("{:.2}", seconds * 1e6 / series.rows as f64);
        let walls = || series.runs.iter().map(|cost| cost.wall);
        let first = [
            series.name.clone(),
            series.runs.len().to_string(),
            format!("{:.3}", median.wall),
            format!("{:.3}-{:.3}", walls().fold(f64::MAX, f64::min), walls().fold(0.0, f64::max)),
            format!("{:.0}", series.rate()),
            per_row(median.cpu),
        ];
        let servers = median.server_cpu.iter().map(|(_, seconds)| per_row(*seconds));
        table.add_row(first.into_iter().chain(servers).chain([format!("{:.0}", median.peak_mib)]));
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    println!("\n{title} (medians; every result checked)\n{table}");
}
