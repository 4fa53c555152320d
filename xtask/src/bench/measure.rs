//! Timing a program, and showing the medians.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use comfy_table::{CellAlignment, Table, presets};

/// What one run cost. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub server_cpu: Option<f64>,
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
    Ok((Cost { wall, cpu, server_cpu: None, peak_mib: usage.ru_maxrss as f64 / f64::from(per_mib) }, output))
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

/// As [`measure`], with the CPU time of a server, including the flushes that the run leaves it.
pub fn measure_with_server(command: Command, server: u32) -> Result<Cost> {
    let before = cpu_once_idle(server)?;
    let (cost, _) = measure(command)?;
    Ok(Cost { server_cpu: Some(cpu_once_idle(server)? - before), ..cost })
}

fn cpu_once_idle(pid: u32) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let cpu = || -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).context("a server's CPU time needs /proc")?;
        let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    };
    loop {
        let earlier = cpu()?;
        std::thread::sleep(Duration::from_millis(500));
        if cpu()? - earlier < 0.03 {
            return Ok(earlier);
        }
    }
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
        let median = |figure: fn(&Cost) -> Option<f64>| {
            let mut values: Vec<f64> = self.runs.iter().map(figure).collect::<Option<_>>()?;
            values.sort_by(f64::total_cmp);
            Some((values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0)
        };
        let always = |figure| median(figure).unwrap_or_default();
        Cost {
            wall: always(|cost| Some(cost.wall)),
            cpu: always(|cost| Some(cost.cpu)),
            server_cpu: median(|cost| cost.server_cpu),
            peak_mib: always(|cost| Some(cost.peak_mib)),
        }
    }

    /// Rows per second, at the median.
    pub fn rate(&self) -> f64 {
        self.rows as f64 / self.median().wall
    }

    /// Prints how we compare with a peer on the same input.
    pub fn print_against(&self, peer: &Self) {
        let (ours, theirs) = (self.median(), peer.median());
        let server = ours
            .server_cpu
            .zip(theirs.server_cpu)
            .map(|(ours, theirs)| format!(", {:.2}x the server CPU", ours / theirs));
        println!(
            "Against {}: {:.2}x the rate, {:.3}x the client CPU{}, {:.2}x the memory",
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
    table.set_header(["", "runs", "wall s", "range s", "rows/s", "client CPU µs/row", "server CPU µs/row", "peak MiB"]);
    for series in all {
        let median = series.median();
        let per_row = |seconds: f64| format!("{:.2}", seconds * 1e6 / series.rows as f64);
        let walls = || series.runs.iter().map(|cost| cost.wall);
        table.add_row([
            series.name.clone(),
            series.runs.len().to_string(),
            format!("{:.3}", median.wall),
            format!("{:.3}-{:.3}", walls().fold(f64::MAX, f64::min), walls().fold(0.0, f64::max)),
            format!("{:.0}", series.rate()),
            per_row(median.cpu),
            median.server_cpu.map(per_row).unwrap_or_default(),
            format!("{:.0}", median.peak_mib),
        ]);
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    println!("\n{title} (medians; every result checked)\n{table}");
}
