//! The options of a space, and the shape of a new one.

use std::num::NonZeroU16;

use graphferry_connector::Options;
use graphferry_model::{Column, Error, Result, Role, Table, Type, column};

use super::design::Request;
use super::types::MAX_FIXED;
use super::{Rules, Schema, Space, VidType};
use crate::wire::Graphd;

const PARTITIONS_PER_HOST: u32 = 10;

/// The options that shape a new space and new labels.
#[derive(Debug, Clone, Default)]
pub struct Wishes {
    partitions: Option<u32>,
    replicas: Option<u32>,
    vid: Option<VidType>,
    pub(super) hash_ids: Option<bool>,
    /// `create=false`: no space, label or property is added.
    pub(super) keeps_schema: bool,
    /// `time_zone=server`.
    pub in_server_zone: bool,
}

impl Wishes {
    pub fn take(options: &mut Options) -> Result<Self> {
        let mut count = |name| Ok::<_, Error>(options.take::<NonZeroU16>(name)?.map(|count| count.get().into()));
        let (partitions, replicas) = (count("partitions")?, count("replicas")?);
        let (vid, hash_ids) = (options.take("vid_type")?, options.take("hash_ids")?);
        let keeps_schema = options.take("create")? == Some(false);
        let in_server_zone = match options.take::<String>("time_zone")?.map(|zone| zone.to_lowercase()).as_deref() {
            None | Some("utc") => false,
            Some("server") => true,
            Some(_) => return Err(Error::usage("option `time_zone` must be `utc` or `server`")),
        };
        let wishes = Self { partitions, replicas, vid, hash_ids, keeps_schema, in_server_zone };
        if wishes.hash_ids == Some(true) && wishes.vid.is_some_and(|vid| vid != VidType::Int) {
            return Err(Error::usage("`hash_ids` needs a space with `int64` ids").help("leave `vid_type` out"));
        }
        Ok(wishes)
    }

    /// [`Schema::fetch`] for a sink: under `hash_ids`, the labels that we did not make count as hashed.
    pub fn fetch(&self, graphd: &Graphd) -> Result<Option<Schema>> {
        let Some(mut schema) = Schema::fetch(graphd)? else { return Ok(None) };
        self.check(&graphd.endpoint.space, &schema)?;
        self.assume(&mut schema);
        Ok(Some(schema))
    }

    pub(super) fn assume(&self, schema: &mut Schema) {
        for label in &mut schema.labels {
            label.rules.hashed |= self.hash_ids == Some(true);
        }
    }

    /// Refuses a wish that an existing space contradicts.
    pub(super) fn check(&self, name: &str, schema: &Schema) -> Result<()> {
        fn differs<T: PartialEq + ToString>(wish: Option<T>, actual: T) -> Option<String> {
            wish.is_some_and(|wish| wish != actual).then(|| actual.to_string())
        }
        let Space { partitions, replicas, vid, .. } = schema.space;
        let mut ours = schema.labels.iter().filter(|label| label.rules != Rules::default());
        let hashed = match self.hash_ids {
            Some(true) => vid == VidType::Int && ours.all(|label| label.rules.hashed),
            _ => ours.any(|label| label.rules.hashed),
        };
        let differences = [
            ("partitions", differs(self.partitions, partitions)),
            ("replicas", differs(self.replicas, replicas)),
            ("vid_type", differs(self.vid, vid)),
            ("hash_ids", differs(self.hash_ids, hashed)),
        ];
        match differences.into_iter().find_map(|(option, actual)| Some((option, actual?))) {
            Some((option, actual)) => Err(Error::usage(format!(
                "the space `{name}` exists with `{option}={actual}`, which cannot be changed"
            ))
            .help(format!("leave `{option}` out, or load into a new space"))),
            None => Ok(()),
        }
    }

    /// A space for the loads, on `hosts` storaged.
    pub(super) fn new_space(&self, requests: &[Request], hosts: u32) -> Result<Space> {
        let source = requests.iter().find_map(|request| Some(&request.native.as_ref()?.space));
        // An even number of replicas survives no more failures than one less.
        let most = if hosts.is_multiple_of(2) { hosts.max(2) - 1 } else { hosts };
        let usual = source.map_or(3, |source| source.replicas);
        let replicas = self.replicas.unwrap_or(if usual <= hosts { usual } else { most });
        if replicas > hosts {
            let message = format!("the new space needs {replicas} storaged, and the cluster has {hosts} online");
            return Err(Error::usage(message).help("check `SHOW HOSTS`, or ask for fewer `replicas`"));
        }
        let partitions = self.partitions.or(source.map(|source| source.partitions));
        let vid = self.vid.or((self.hash_ids == Some(true)).then_some(VidType::Int));
        Ok(Space {
            partitions: partitions.unwrap_or(PARTITIONS_PER_HOST * hosts),
            replicas,
            vid: vid.unwrap_or_else(|| vid_for(requests)),
            comment: source.and_then(|source| source.comment.clone()),
        })
    }
}

/// The columns that hold vertex ids.
pub fn id_columns(table: &Table) -> impl Iterator<Item = &Column> {
    let names: &[&str] = if table.role == Role::Edges { &[column::FROM, column::TO] } else { &[column::ID] };
    names.iter().filter_map(|name| table.column(name))
}

fn vid_for(requests: &[Request]) -> VidType {
    const LONG: u32 = 20;
    const UUID: u32 = 36;
    const UNKNOWN: u32 = 64;
    // The type cannot change later, but every key is padded to it.
    let with_headroom = |width: u32| (width.min(MAX_FIXED.into()) * 2).next_multiple_of(16).max(32);
    let (mut bytes, mut any_long, mut any_unknown_end) = (None, false, false);
    for Request { load, native } in requests {
        for id in id_columns(&load.table) {
            let needed =
                match (native.as_ref().map(|native| native.space.vid), &id.ty, id.width.filter(|width| *width > 0)) {
                    (Some(VidType::Text(own)), _, width) if width.is_none_or(|width| width <= own.into()) => own.into(),
                    (_, Type::Int64, _) => {
                        any_long = true;
                        continue;
                    }
                    (_, Type::Uuid, _) => UUID.next_multiple_of(16),
                    (_, _, Some(width)) => with_headroom(width),
                    _ if load.table.role == Role::Edges => {
                        any_unknown_end = true;
                        continue;
                    }
                    _ => UNKNOWN,
                };
            bytes = bytes.max(Some(needed));
        }
    }
    match bytes.or(any_unknown_end.then_some(UNKNOWN)) {
        Some(bytes) => VidType::Text(bytes.clamp(if any_long { LONG } else { 1 }, MAX_FIXED.into()) as u16),
        None => VidType::Int,
    }
}
