//! Rows a second, over time.

use graphferry_engine::Activity;
use maud::{Markup, html};

use crate::timeline::{Slice, Timeline};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 170.0;
const ACTIVITIES: [(Activity, &str); 4] = [
    (Activity::Opening, "opening"),
    (Activity::Checking, "checking"),
    (Activity::Loading, "loading"),
    (Activity::Finishing, "finishing"),
];

/// A bar for each slice of time, over a strip that says what was under way.
pub fn throughput(Timeline { step, slices, end, .. }: &Timeline) -> Markup {
    // Checking is so much faster that, on one scale, a load would be a flat line.
    let writes = slices.iter().any(|slice| slice.written > 0.0);
    let rate = |slice: &Slice| if writes { slice.written / step } else { slice.checked / step };
    let peak = slices.iter().map(rate).fold(0.0, f64::max);
    if peak == 0.0 {
        return html! {};
    }
    let rate_tick = round_up(peak / 4.0, &[]);
    let rate_ticks = (peak / rate_tick).ceil();
    let y = |rate: f64| tenths(HEIGHT * rate / (rate_tick * rate_ticks));
    let time_tick =
        round_up(end / 8.0, &[15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0, 21_600.0, 86_400.0]);
    let width = WIDTH / slices.len() as f64;
    let class = |slice: &Slice| ACTIVITIES.iter().find(|it| it.0 == slice.activity).map_or("", |it| it.1);
    html! {
        section {
            h2 { "Throughput " span.dim { "rows " @if writes { "written" } @else { "read" } " a second" } }
            div.frame { svg.chart viewBox={ "-52 -10 " (WIDTH + 84.0) " " (HEIGHT + 46.0) } {
                @for rate in (0..=rate_ticks as u32).map(|tick| f64::from(tick) * rate_tick) {
                    path.grid d={ "M0 " (HEIGHT - y(rate)) "h" (WIDTH) } {}
                    text x="-8" y=(HEIGHT - y(rate) + 4.0) text-anchor="end" { (short(rate)) }
                }
                @for second in (0..=(end / time_tick) as u32).map(|tick| f64::from(tick) * time_tick) {
                    text x=(tenths(second / step * width)) y=(HEIGHT + 29.0) text-anchor="middle" { (time(second)) }
                }
                @for (index, slice) in slices.iter().enumerate() {
                    @let x = tenths(index as f64 * width);
                    rect class=(class(slice)) x=(x) y=(HEIGHT + 5.0) width=(tenths(width + 0.6)) height="7" {}
                    @if rate(slice) > 0.0 {
                        @let height = y(rate(slice));
                        rect.loading[writes].checking[!writes]
                            x=(x) y=(tenths(HEIGHT - height)) width=(tenths(width - 1.0)) height=(height)
                        {
                            title { (short(rate(slice))) " rows a second, at " (time(index as f64 * step)) }
                        }
                    }
                }
            } }
            p.legend {
                @for (activity, name) in ACTIVITIES {
                    @if slices.iter().any(|slice| slice.activity == activity) { span { i class=(name) {} (name) } }
                }
            }
        }
    }
}

/// `40 ms`, `2.5 s`, `12 min`.
pub fn time(seconds: f64) -> String {
    let units = [(172_800.0, 86_400.0, "days"), (7200.0, 3600.0, "h"), (120.0, 60.0, "min"), (1.0, 1.0, "s")];
    let (_, unit, name) = units.into_iter().find(|(least, ..)| seconds >= *least).unwrap_or((0.0, 0.001, "ms"));
    if seconds == 0.0 { "0".to_owned() } else { format!("{} {name}", tenths(seconds / unit)) }
}

/// `950`, `12.5k`, `3M`.
fn short(number: f64) -> String {
    let (unit, name) = [(1e6, "M"), (1e3, "k")].into_iter().find(|(unit, _)| number >= *unit).unwrap_or((1.0, ""));
    format!("{}{name}", (number / unit * 100.0).round() / 100.0)
}

/// The next of 1, 2 and 5 times a power of ten or, from ten up, of the `larger` steps.
fn round_up(least: f64, larger: &[f64]) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    let decimal = [1.0, 2.0, 5.0].map(|digit| digit * power);
    let larger = larger.iter().filter(|_| least > 10.0);
    larger.chain(&decimal).copied().find(|step| *step >= least).unwrap_or(10.0 * power)
}

/// A number that is short to write.
pub fn tenths(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}
