//! `errorLimit` and `speed`.

use graphferry_dialect::Block;
use graphferry_job::{Rate, RejectBudget, Settings};
use graphferry_model::Result;

use crate::context::Context;
use crate::layout::{Layout, Parameters};

const MEGABYTE: f64 = 1024.0 * 1024.0;

/// How fast a job may go.
pub struct Speed {
    /// How many tasks DataX would run at once, if the job says.
    pub channels: Option<u64>,
    bytes: Option<u64>,
    records: Option<u64>,
}

impl Speed {
    pub fn of(layout: &Layout) -> Result<Self> {
        let positive = |block: Option<Block>, key: &str| {
            let number = block.map(|block| block.count::<f64>(key)).transpose();
            number.map(|number| number.flatten().filter(|number| *number > 0.0))
        };
        let whole = |block, key: &str| positive(block, key).map(|number| number.map(|number| number.ceil() as u64));
        let setting = layout.setting;
        let mut channels = whole(setting, "speed.channel")?.or(whole(setting, "speed.concurrent")?);
        let mut limits = [whole(setting, "speed.byte")?, whole(setting, "speed.record")?];
        if setting.map(|setting| setting.flag("speed.throttle")).transpose()?.flatten() == Some(true) {
            limits[0] = positive(setting, "speed.mbps")?.map(|mbps| (mbps * MEGABYTE).ceil() as u64).or(limits[0]);
        }
        let of_channel = |unit| whole(Some(layout.root), &format!("core.transport.channel.speed.{unit}"));
        let each = [of_channel("byte")?, of_channel("record")?];
        let needed = limits.iter().zip(each).filter_map(|(all, each)| Some(((*all)? / each?).max(1))).min();
        channels = needed.or(channels);
        let [bytes, records] =
            [0, 1].map(|unit| limits[unit].or(each[unit].map(|it| it.saturating_mul(channels.unwrap_or(1)))));
        Ok(Self { channels, bytes, records })
    }
}

pub fn read(layout: &Layout, context: &Context) -> Result<Settings> {
    let Speed { channels, bytes, records } = context.speed;
    let mut rates = bytes.map(Rate::Bytes).into_iter().chain(records.map(Rate::Rows));
    Ok(Settings {
        max_rejects: layout.setting.map(budget).transpose()?.flatten(),
        parallel: channels.filter(|_| context.has_server).map(|channels| channels as usize),
        rate: rates.next(),
        rate_during: rates.map(|rate| ("00:00-24:00".parse().expect("these are hours"), rate)).collect(),
        ..Settings::default()
    })
}

fn budget(setting: Block) -> Result<Option<RejectBudget>> {
    const SHARE: &str = "errorLimit.percentage";
    match (setting.count("errorLimit.record")?, setting.count::<f64>(SHARE)?) {
        (Some(rows), _) => Ok(Some(RejectBudget::Rows(rows))),
        (None, Some(share)) if !(0.0..=1.0).contains(&share) => {
            setting.refuse(SHARE, "`percentage` is a fraction from 0 to 1", "write 0.02 for 2%")
        }
        (None, share) => Ok(share.map(|share| RejectBudget::Percent((share * 1e8).round() / 1e6))),
    }
}
